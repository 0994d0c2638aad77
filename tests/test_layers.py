import ast
from pathlib import Path

import simstudy
from simstudy.model import MODELS

SOURCE = Path(simstudy.__file__).parent
LAYERS = """errors arrays fields streams usercode compiled distributions model simulate estimate diagnose metrics files
    own spec replicate store aggregate execute report api cli __init__ __main__""".split()  # noqa: SIM905


def test_each_part_imports_only_from_those_before_it():
    for path in SOURCE.rglob("*.py"):
        own = path.relative_to(SOURCE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("simstudy."):
                assert LAYERS.index(node.module.split(".")[1]) <= LAYERS.index(own), f"{path} imports {node.module}"


def test_no_engine_names_a_model():
    modules = {model.__module__ for model in MODELS.values()} | {"simstudy.model"}
    for path in (SOURCE / "estimate").glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            assert not (isinstance(node, ast.ImportFrom) and node.module in modules), path
            assert not (isinstance(node, ast.Constant) and node.value in MODELS), path
