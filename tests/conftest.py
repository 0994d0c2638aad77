import json
import os
from pathlib import Path

import pytest
from hypothesis import settings
from running import rig, undisturbed  # noqa: F401
from schedulers import commands  # noqa: F401
from summaries import run  # noqa: F401
from threadpoolctl import threadpool_limits

from simstudy import cli

ROOT = Path(__file__).parents[1]
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=100, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def one_thread():
    """Threads of linear algebra only slow each other down when tests run side by side."""
    import scipy.linalg  # noqa: F401

    with threadpool_limits(1):
        yield


@pytest.fixture
def reference():
    """Return a case's folder and its expected answers."""

    def find(case):
        for folder in (ROOT / "tests" / "reference", os.environ.get("SIMSTUDY_REFERENCE")):
            if folder and Path(folder, case).is_dir():
                return Path(folder, case), json.loads(Path(folder, case, "expected.json").read_bytes())
        pytest.skip(f"{case} is outside data; set SIMSTUDY_REFERENCE")

    return find


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    """Run the command line in a scratch folder, and return its exit status, output and errors."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        monkeypatch.setattr("sys.argv", ["simstudy", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            cli.main()
        return (stopped.value.code, *capsys.readouterr())

    return call
