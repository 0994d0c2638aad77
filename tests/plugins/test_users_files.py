"""Whatever a user's function reads is part of its fingerprint, and nothing else is."""

import shutil
import sys
import textwrap
from pathlib import Path

import pytest

import simstudy

HEAD = """
import glob, importlib, os, subprocess, sys
from functools import cache
from pathlib import Path
import numpy as np
HERE = Path(__file__).parent
sys.path.insert(0, str(HERE / "lib"))

def generate(rng):
    return rng.random()
"""
SPEC = "conditions: {generate: mine.py:generate}\nfit: mine.py:value\nmetrics: mean\n"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setattr(sys, "path", list(sys.path))
    write("s.yaml", SPEC)
    yield
    for name in ("constants", "deeper"):
        sys.modules.pop(name, None)


def write(name, text):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text, encoding="utf-8")


def function(result, before="", top=""):
    body = textwrap.indent(f"{before}\nreturn {{'v': float({result})}}", "    ")
    write("mine.py", f"{HEAD}{top}\ndef value(data):\n{body}\n")


def mean(replications, workers=1):
    return simstudy.run("s.yaml", "out", replications=replications, workers=workers).summary["value"].item()


def ran(capsys):
    return int(capsys.readouterr().err.rpartition(" fits to run")[0].rpartition(" ")[2])


READERS = {
    "text": ("p.txt", "open('p.txt').read()", ""),
    "subfolder": ("data/q.csv", "np.loadtxt(HERE / 'data' / 'q.csv')", ""),
    "built name": ("items_7.csv", "(HERE / f'items_{3 + 4}.csv').read_text()", ""),
    "on loading": ("p.txt", "P", "P = open('p.txt').read()"),
    "cached": ("p.txt", "once()", "@cache\ndef once():\n    return open('p.txt').read()"),
    "module": ("lib/constants.py", "constants.V", "import constants"),
    "module by name": ("lib/constants.py", "importlib.import_module('const' + 'ants').V", ""),
    "another program": ("p.txt", "subprocess.check_output([sys.executable, '-Sc', SHOW, 'p.txt'])", ""),
}


@pytest.mark.parametrize(("name", "result", "top"), READERS.values(), ids=READERS)
def test_a_changed_file_refits_and_its_return_costs_nothing(name, result, top, capsys):
    function(result, top=f"SHOW = 'import sys; print(open(sys.argv[1]).read())'\n{top}")
    form = "V = {}" if name.endswith(".py") else "{}"
    write(name, form.format(1))
    assert mean(4) == 1
    write(name, form.format(100))
    assert mean(8) == 100
    assert f"the file {name}" in capsys.readouterr().err
    write(name, form.format(1))
    assert (mean(4), ran(capsys)) == (1, 0)


def test_a_file_that_only_a_later_replication_reads_on_a_worker(capsys):
    function("open('late.txt').read() if data < 0.2 else 0")
    write("late.txt", "1")
    assert mean(1) == 0
    share = mean(30, workers=2)
    write("late.txt", "100")
    assert 0 < share < 1 and mean(30) == pytest.approx(100 * share)


def test_a_module_that_was_imported_before_and_what_it_imports():
    write("lib/constants.py", "from deeper import V")
    write("lib/deeper.py", "V = 1")
    sys.path.insert(0, str(Path("lib").absolute()))
    __import__("constants")
    function("constants.V", top="import constants")
    write("lib/deeper.py", "V = 20")
    assert mean(2) == 20
    write("lib/deeper.py", "V = 100")
    assert mean(4) == 100


@pytest.mark.parametrize(
    "listed", ["glob.glob('data/*.txt')", "list(Path('data').glob('*.txt'))", "os.listdir('data')"]
)
def test_a_file_that_is_added_to_a_listed_folder(listed):
    function(f"len({listed})")
    write("data/a.txt", "")
    assert mean(2) == 1
    write("data/b.txt", "")
    assert mean(4) == 2


def test_a_file_that_was_looked_for_in_vain():
    function("p", "try:\n    p = open('p.txt').read()\nexcept OSError:\n    p = 1")
    assert mean(2) == 1
    write("p.txt", "100")
    assert mean(4) == 100


def test_a_function_given_in_python():
    def value(data):
        return {"v": float(Path("p.txt").read_text())}

    spec = {"conditions": {"generate": lambda rng: rng.random()}, "fit": value, "metrics": "mean"}
    for number, replications in ((1, 4), (100, 8)):
        write("p.txt", str(number))
        assert simstudy.run(spec, "out", replications=replications, workers=1).summary["value"].item() == number


WRITERS = {
    "log": "print(data, file=open('log.csv', 'a'), flush=True)",
    "rare log": "data < 0.2 and print(data, file=open('log.csv', 'a'), flush=True)",
    "read back": "np.save('x.npy', data); np.load('x.npy')",
    "counter": "p = Path('n.txt'); p.write_text(p.read_text() + '1' if p.exists() else '')",
    "by another program": "os.system(f'echo {data} > x.txt'); open('x.txt').read()",
    "a new name each time": "os.system(f'echo 1 > {data}.txt'); open(f'{data}.txt').read()",
    "by compiled code": "import pyarrow as a, pyarrow.parquet as q; q.write_table(a.table({'x': [data]}), 'x.parquet')",
    "read and then rewritten": "os.path.exists('x') and open('x').read(); os.system(f'echo {data} > ' + chr(120))",
    "a library's own": "import wave, importlib.metadata as m, warnings; m.version('numpy'); warnings.warn('shown')",
}


@pytest.mark.parametrize("line", WRITERS.values(), ids=WRITERS)
def test_what_a_function_writes_refits_nothing(line, capsys):
    function("1", line)
    counts = [(mean(replications), ran(capsys))[1] for replications in (6, 12, 18, 18)]
    assert counts == [6, 6, 6, 0]


def edit_once(*values):
    """Return a line by which another program writes these values to p.csv, once, in the middle of a run."""
    steps = "".join(f"; os.system('echo {value} > p.' + 'csv'); p = p or open('p.csv').read()" for value in values)
    return f"open('p.csv').read(); p = None\nif data < 0.2 and not os.path.exists('once'):\n    os.mkdir('once'){steps}"


def test_an_edit_during_a_run_stops_it_and_stores_nothing_wrong():
    function("p or open('p.csv').read()", edit_once(100))
    write("p.csv", "1\n")
    with pytest.raises(simstudy.RunStopped, match="p.csv has changed since the run began"):
        mean(30)
    write("p.csv", "1\n")
    assert mean(30) == 1


@pytest.mark.skipif(sys.platform == "win32", reason="echo writes another line end there")
def test_an_edit_that_is_undone_at_once_stores_nothing_wrong():
    function("p or open('p.csv').read()", edit_once(100, 1))
    write("p.csv", "1\n")
    assert mean(30) == 1 and Path("once").exists()


def test_comments_and_a_moved_project_refit_nothing(capsys, monkeypatch):
    function("float((HERE / 'p.txt').read_text()) + constants.V", top="import constants")
    write("p.txt", "1")
    write("lib/constants.py", "V = 1")
    mean(2)
    for name in ("mine.py", "lib/constants.py"):
        write(name, f'"""A docstring."""\n# A comment.\n{Path(name).read_text()}')
    assert (mean(2), ran(capsys)) == (2, 0)
    monkeypatch.chdir(shutil.copytree(Path.cwd(), Path.cwd().with_name("moved")))
    del sys.modules["constants"]
    assert (mean(2), ran(capsys)) == (2, 0)
    write("p.txt", "99")
    assert mean(2) == 100
