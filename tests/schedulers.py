"""Stand-ins for a batch system's commands. Each notes its arguments, and then runs the shell lines of its test."""

import os

import pytest

RUN_HERE = """script=$(<"$1")
setsid $HOST bash -c "$script" </dev/null >/dev/null 2>&1 &
echo $! >>jobs
echo "Submitted batch job $!"
"""
"""An sbatch that starts the job at once, behind the command in HOST."""
KILL = "for job; do [[ $job != *[^0-9]* ]] && grep -qx $job jobs && kill -- -$job; done; true"
"""A scancel that ends no process but those of RUN_HERE."""


class Commands:
    def __init__(self, folder):
        self.folder = folder

    def set(self, **scripts):
        """In a script, CALL counts the command's calls from 1."""
        for name, script in scripts.items():
            opening = f'#!/bin/bash\ncd "${{0%/*}}"\necho "$*" >>{name}.calls\nCALL=$(wc -l <{name}.calls)\n'
            (self.folder / name).write_text(f"{opening}{script}\n", encoding="utf-8")
            (self.folder / name).chmod(0o755)

    def calls(self, name):
        return self._lines(f"{name}.calls")

    def jobs(self):
        return self._lines("jobs")

    def _lines(self, name):
        return (self.folder / name).read_text("utf-8").splitlines() if (self.folder / name).exists() else []


@pytest.fixture
def commands(tmp_path, monkeypatch):
    """None of a real batch system's commands is within reach."""
    made = Commands(tmp_path / "bin")
    made.folder.mkdir()
    names = "sbatch squeue scancel qsub qdel bsub bkill condor_submit condor_rm"
    made.set(**dict.fromkeys(names.split(), "true"))
    monkeypatch.setenv("PATH", f"{made.folder}{os.pathsep}{os.environ['PATH']}")
    return made
