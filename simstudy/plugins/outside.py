"""Another program as an estimator: data go to it in one file, and numbers come back in another."""

import ctypes
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from simstudy.arrays import Floats
from simstudy.files.table import read_table

PR_SET_PDEATHSIG = 1
LAST_LINES = 15


def outside(*command: str | PathLike[str], data: Any) -> dict[str, Floats]:
    """Run `command DATA.csv RESULT.csv`, and return the result's numbers by name.

    DATA.csv holds `data`, with a header and with missing cells empty. The program writes the columns `name` and
    `value`, with a row for each number; those of one name make an array. It runs in a scratch folder, so a
    word of the command that names a file beside the calling code is given as that file's full path.

    >>> import sys
    >>> program = "import sys; print('name,value', 'd,0.5', 'd,-1', sep=chr(10), file=open(sys.argv[2], 'w'))"
    >>> simstudy.outside(sys.executable, "-c", program, data=[[0, 1], [1, 1]])["d"].tolist()
    [0.5, -1.0]
    """
    import pandas as pd

    beside = Path(sys._getframe(1).f_code.co_filename).absolute().parent
    command = tuple(_located(word, beside) for word in command)
    program = shutil.which(command[0])
    if program is None:
        raise FileNotFoundError(f"{command[0]} is not installed here, or is not on the PATH")
    frame = pd.DataFrame(data)
    frame = frame.rename(columns=lambda name: f"item{name + 1}" if isinstance(name, int) else name)
    with tempfile.TemporaryDirectory(prefix="simstudy-") as folder:
        given, result = Path(folder, "data.csv"), Path(folder, "result.csv")
        frame.to_csv(given, index=False, float_format="%.17g")
        done = subprocess.run(
            [Path(program).absolute(), *command[1:], given, result],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            preexec_fn=end_with_parent if sys.platform == "linux" else None,
        )
        if done.returncode or not result.exists():
            said = "\n".join(done.stdout.decode(errors="replace").splitlines()[-LAST_LINES:])
            ending = f"ended with the status {done.returncode}" if done.returncode else "wrote no result"
            raise RuntimeError(f"{command[0]} {ending}:\n{said}")
        table = read_table(result, "name").without_empty_rows()
    names, values = table.find("name"), table.find("value")
    if names is None or values is None:
        raise RuntimeError(f"{command[0]} must write the columns name and value, but wrote {', '.join(table.names)}")
    infinities = np.array([{"inf": np.inf, "-inf": -np.inf}.get(word.lower(), 0.0) for word in table.words])
    table.numbers[infinities != 0] = infinities[infinities != 0]
    labels, numbers = np.array(table.texts(names)), table.column(values)
    return {name: np.squeeze(numbers[labels == name]) for name in dict.fromkeys(labels.tolist())}


def _located(word: str | PathLike[str], beside: Path) -> str | PathLike[str]:
    """Code in a notebook has no folder, so its files are in the current one."""
    files = (folder / word for folder in (beside, Path.cwd()))
    return next((file for file in files if os.path.isfile(file)), word)  # noqa: PTH113 A long word is no error here.


def end_with_parent() -> None:
    """Have Linux kill this process when its parent ends, as that of a fit does when it passes its time limit."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
