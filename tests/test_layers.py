import ast
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

import simstudy
from simstudy.model import MODELS
from simstudy.plugins.syntax import imported_names

SOURCE = Path(simstudy.__file__).parent
LIBRARY = """errors arrays fields streams settings selection registry compiled sparse_kernels sparse distributions
    parameters traits model data_kernels data simulate score estimate linking diagnose files""".split()  # noqa: SIM905
LAYERS = [
    *LIBRARY,
    "plugins",
    "metrics",
    "spec",
    "runs",
    "aggregate",
    "solve",
    "report",
    "api",
    "cli",
    "__init__",
    "__main__",
]


def upward_imports(text, place):
    """Return the later parts that a module imports. The package's own names, such as `run`, are the API's."""
    names = imported_names(ast.parse(text), ".".join(["simstudy", *place.parts[:-1]]))
    parts = {name.split(".")[1] for name in names if name.startswith("simstudy.")}
    parts = {part if part in LAYERS else "api" for part in parts}
    if any(
        isinstance(node, ast.Attribute) and ast.unparse(node.value) == "simstudy" for node in ast.walk(ast.parse(text))
    ):
        parts.add("api")
    return parts - set(LAYERS[: LAYERS.index(place.parts[0].removesuffix(".py")) + 1])


def test_each_part_imports_only_from_those_before_it():
    for path in SOURCE.rglob("*.py"):
        assert not upward_imports(path.read_text(encoding="utf-8"), path.relative_to(SOURCE)), path


@pytest.mark.parametrize(
    "line",
    [
        "import simstudy.report",
        "import simstudy.report.page as page",
        "from simstudy import report",
        "from simstudy import run",
        "import simstudy\nsimstudy.run",
        "from .. import report",
        "from ..report.page import write_page",
        "def late():\n    from simstudy.report import page",
    ],
)
def test_an_upward_import_is_seen_however_it_is_written(line):
    assert upward_imports(line, Path("model", "bound.py"))
    assert not upward_imports(line, Path("cli", "data.py"))


def import_graph(sources):
    """Return the modules that each one names in any import, within functions and under TYPE_CHECKING too."""
    graph = {}
    for module, text in sources.items():
        graph[module] = set()
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.Import):
                graph[module] |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{module} has a relative import"
                names = (f"{node.module}.{alias.name}" for alias in node.names)
                graph[module] |= {name if name in sources else node.module for name in names}
    return graph


def package_sources():
    paths = {".".join(path.relative_to(SOURCE.parent).with_suffix("").parts): path for path in SOURCE.rglob("*.py")}
    return {name.removesuffix(".__init__"): path.read_text(encoding="utf-8") for name, path in paths.items()}


def test_no_modules_import_each_other():
    TopologicalSorter(import_graph(package_sources())).prepare()


@pytest.mark.parametrize(
    "text", ["import p.a", "def late():\n    from p import a", "if TYPE_CHECKING:\n    from p.a import Name"]
)
def test_a_circle_is_seen_however_it_is_hidden(text):
    with pytest.raises(CycleError):
        TopologicalSorter(import_graph({"p.a": "from p.b import f", "p.b": "import p.c", "p.c": text})).prepare()


def test_only_one_module_imports_the_private_parts_of_numba():
    graph = import_graph(package_sources())
    users = {module for module, imported in graph.items() if any(name.startswith("numba.") for name in imported)}
    assert users == {"simstudy.compiled.numba_private"}


def test_no_engine_imports_a_model():
    modules = {model.__module__ for model in MODELS.values()} | {"simstudy.model.MODELS"}
    for path in (SOURCE / "estimate").glob("*.py"):
        tree = ast.parse(path.read_text(encoding="utf-8"))
        assert not modules & set(imported_names(tree, "simstudy.estimate")), path


def test_no_engine_and_nothing_about_studies_names_a_model():
    for part in ("estimate", *LAYERS[len(LIBRARY) :]):
        for path in (SOURCE / part).rglob("*.py"):
            tree = ast.parse(path.read_text(encoding="utf-8"))
            assert not any(isinstance(node, ast.Constant) and node.value in MODELS for node in ast.walk(tree)), path
