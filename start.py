"""Set simstudy up in .venv if it is not there yet, then run it: `python start.py run SPEC`, `python start.py test`."""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin") / "python"
INSTALLED = ENVIRONMENT / "installed-pyproject.toml"

if sys.version_info < (3, 11):  # noqa: UP036
    sys.exit("simstudy needs Python 3.11 or later.")
project = (ROOT / "pyproject.toml").read_bytes()
if not INSTALLED.exists() or INSTALLED.read_bytes() != project:
    print("Installing simstudy into .venv ...", file=sys.stderr)
    venv.create(ENVIRONMENT, with_pip=True)
    if subprocess.call([PYTHON, "-m", "pip", "install", "--quiet", "--editable", f"{ROOT}[test]"]):
        sys.exit("The installation failed; pip's message is above.")
    INSTALLED.write_bytes(project)

testing = sys.argv[1:2] == ["test"]
arguments = ["pytest", *sys.argv[2:]] if testing else ["simstudy", *sys.argv[1:]]
sys.exit(subprocess.call([PYTHON, "-m", *arguments], cwd=ROOT if testing else None))
