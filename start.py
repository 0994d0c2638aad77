"""Set simstudy up in .venv if it is not there yet, then run it: `python start.py run SPEC`, `python start.py test`."""

import os
import signal
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
INSTALLED = ENVIRONMENT / "installed-pyproject.toml"

if sys.version_info < (3, 11):  # noqa: UP036
    sys.exit("simstudy needs Python 3.11 or later.")
project = (ROOT / "pyproject.toml").read_bytes()
if not INSTALLED.exists() or INSTALLED.read_bytes() != project:
    print("Installing simstudy into .venv ...", file=sys.stderr)
    venv.create(ENVIRONMENT, with_pip=True)
    # On an older system pip would otherwise try to compile the newest libraries, and not take those built for it.
    install = [PYTHON, "-m", "pip", "install", "--quiet", "--only-binary", ":all:", "--editable", f"{ROOT}[test]"]
    if subprocess.call(install):
        sys.exit("The installation failed; pip's message is above.")
    INSTALLED.write_bytes(project)

if sys.argv[1:2] == ["test"]:
    os.chdir(ROOT)
    # Two processes halve the wait. A file's tests stay together, since some share a study or a scheduler.
    command = [PYTHON, "-X", "utf8", "-m", "pytest", "--numprocesses=2", "--dist=loadfile", *sys.argv[2:]]
else:
    command = [PYTHON, "-m", "simstudy", *sys.argv[1:]]

if sys.platform == "win32":
    # Windows cannot replace a process. Ctrl-C reaches simstudy too, which needs time to stop its workers.
    signal.signal(signal.SIGINT, lambda *_: None)
    sys.exit(subprocess.call(command))
os.execv(PYTHON, command)
