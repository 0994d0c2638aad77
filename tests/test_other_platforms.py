"""What Windows and macOS do otherwise than Linux, as far as any system can imitate it."""

import ast
import json
import os
import shutil
import signal
import subprocess
import sys
import time
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from running import PATIENCE, STUDY, wait_until

import simstudy
from simstudy.runs.replicate import clock

ROOT = Path(__file__).parents[1]
AS_ON_WINDOWS = Path(__file__).with_name("as_on_windows.py")
LABEL = "Größe Δ ≈ \u6a21\u578b"
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="the imitation is Linux's")


def as_on_windows(*arguments, cwd):
    """No variable of the caller's may turn UTF-8 back on."""
    settings = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0", "PYTHONIOENCODING": "cp1252"}
    command = [sys.executable, AS_ON_WINDOWS, *map(str, arguments)]
    done = subprocess.run(command, cwd=cwd, env=os.environ | settings, capture_output=True, timeout=2 * PATIENCE)
    assert done.returncode == 0, (done.stdout + done.stderr).decode(errors="replace")
    return done.stdout.decode()


@linux_only
def test_a_study_runs_and_prints_with_spawn_a_code_page_and_no_unix_modules(tmp_path):
    (tmp_path / "mine.py").write_text(
        "# Größe\nimport sys\n\ndef spawned(fit):\n    return float('--multiprocessing-fork' in sys.orig_argv)\n",
        encoding="utf-8",
    )
    study = STUDY | {"fit": [{"model": "2pl", "label": LABEL}], "metrics": ["rmse", "mine.py:spawned"]}
    (tmp_path / "study.yaml").write_text(json.dumps(study, ensure_ascii=False), encoding="utf-8")
    assert LABEL in as_on_windows("simstudy", "run", "study.yaml", "--out", "out", "--workers", 2, cwd=tmp_path)
    assert LABEL in as_on_windows("simstudy", "table", "out", cwd=tmp_path)
    there = simstudy.load(tmp_path / "out").summary.groupby("metric")["value"].apply(list)
    here = simstudy.run(study | {"metrics": ["rmse"]}, tmp_path / "here", workers=1, quiet=True).summary
    assert there["spawned"] == [1, 1] and there["rmse"] == list(here["value"])


@linux_only
def test_the_tests_are_collected_without_unix_modules():
    assert "test_faults.py" in as_on_windows("pytest", "--collect-only", "-p", "no:cacheprovider", cwd=ROOT)


def test_no_text_file_is_left_to_the_systems_encoding():
    def is_careless(call):
        name = getattr(call.func, "attr", None) or getattr(call.func, "id", "") * (ast.unparse(call.func) == "open")
        texts = [part.value for part in call.args if isinstance(part, ast.Constant) and isinstance(part.value, str)]
        stated = any(keyword.arg == "encoding" for keyword in call.keywords) or {"utf-8", "ascii"} & set(texts)
        binary = name == "open" and ({"rb", "wb", "ab"} & set(texts) or ast.unparse(call.func) == "os.open")
        return name in ("open", "read_text", "write_text") and not stated and not binary

    sources = {path: ast.parse(path.read_bytes()) for path in (ROOT / "simstudy").rglob("*.py")}
    calls = ((path, node) for path, tree in sources.items() for node in ast.walk(tree) if isinstance(node, ast.Call))
    assert [f"{path}:{call.lineno}" for path, call in calls if is_careless(call)] == []


@pytest.mark.parametrize(("tick", "waiting"), [(1 / 64, 0.0), (1e-6, 0.005)], ids=["coarse", "fine"])
def test_short_fits_are_timed_rightly_whatever_the_cpu_clocks_tick(monkeypatch, request, tick, waiting):
    """A fine clock also leaves out the time that a fit waits for a core."""
    spent = {"cpu": 0.0, "waiting": 0.0}

    def thread_time():
        spent["cpu"] += 1e-6
        return spent["cpu"] // tick * tick

    monkeypatch.setattr(time, "thread_time", thread_time)
    monkeypatch.setattr(time, "perf_counter", lambda: sum(spent.values()))
    clock._tick.cache_clear()
    request.addfinalizer(clock._tick.cache_clear)
    for _ in range(20):
        started = clock.cpu_seconds()
        spent["cpu"] += 0.00242
        spent["waiting"] += waiting
        assert clock.cpu_seconds() - started == pytest.approx(0.00242, abs=1e-5)


def test_an_outside_programs_time_counts_with_the_clocks_of_windows(monkeypatch):
    monkeypatch.setattr(clock, "_tick", lambda: 1 / 64)
    monkeypatch.setattr(os, "times", lambda: (0.0,) * 5)
    started = clock.cpu_seconds()
    subprocess.run([sys.executable, "-c", "import time\nwhile time.process_time() < 0.2: pass"], check=True)
    assert clock.cpu_seconds() - started > 0.15


@linux_only
@pytest.mark.parametrize("platform", ["linux", "win32"])
def test_ctrl_c_through_start_py_is_as_without_it(rig, commands, platform):
    for name in ("start.py", "pyproject.toml"):
        shutil.copy(ROOT / name, rig.folder)
    python = rig.folder / ".venv" / "bin" / "python"
    python.parent.mkdir(parents=True)
    python.write_text(f'#!/bin/sh\nexec "{sys.executable}" "$@"\n', encoding="utf-8")
    python.chmod(0o755)
    shutil.copy(ROOT / "pyproject.toml", rig.folder / ".venv" / "installed-pyproject.toml")
    # Python waits a quarter of a second for a child after Ctrl-C, and then kills it.
    commands.set(sbatch="echo Submitted batch job 7", scancel="sleep 1")
    profile = {"scheduler": "slurm", "jobs": 1, "cores": 1, "memory": "1GB", "host": "127.0.0.1"}
    (rig.folder / "slurm.yaml").write_text(json.dumps(profile), encoding="utf-8")

    start = f"import runpy, sys, venv; sys.platform = {platform!r}; runpy.run_path({str(rig.folder / 'start.py')!r})"
    driver = rig.start("--cluster", rig.folder / "slurm.yaml", program=[sys.executable, "-c", start])
    wait_until(lambda: commands.calls("sbatch"))
    assert list(rig.out.glob(".keys-*/key.pem"))
    os.killpg(driver.pid, signal.SIGINT)
    status, errors = rig.finish(driver)
    assert status == 1 and "the same command resumes" in errors
    assert commands.calls("scancel") and not list(rig.out.glob(".keys-*"))


@pytest.mark.parametrize(
    ("library", "last_built", "next_release"), [("numba", "0.62.1", "0.63"), ("cryptography", "48.0.1", "49")]
)
def test_only_intel_macs_are_held_to_the_last_releases_built_for_them(library, last_built, next_release):
    """.ci/wheels checks these against the package index."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]

    def allows(version, machine):
        mac = {"sys_platform": "darwin", "platform_machine": machine}
        wanted = [each for each in map(Requirement, project["dependencies"]) if each.name == library]
        return all(version in each.specifier for each in wanted if not each.marker or each.marker.evaluate(mac))

    assert allows(last_built, "x86_64") and not allows(next_release, "x86_64") and allows(next_release, "arm64")
