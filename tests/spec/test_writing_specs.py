"""New specs, the schema, shipped studies and notebooks."""

import asyncio
import json
import runpy
from pathlib import Path

import jsonschema
import pytest
import yaml

import simstudy
from simstudy.model import MODELS
from simstudy.spec.schema import spec_schema
from simstudy.spec.shipped import FOLDER, shipped

VALIDATOR = jsonschema.Draft7Validator(spec_schema())


def as_an_editor_reads(text):
    """In JSON every key is text."""
    return json.loads(json.dumps(yaml.safe_load(text)))


@pytest.mark.parametrize("model", [*MODELS, str(FOLDER / "examples" / "ggum.py")], ids=lambda name: Path(name).name)
def test_a_new_spec_is_valid_and_writes_out_the_defaults(model, command, tmp_path):
    assert command("new", model, "--out", "specs/new.yaml")[0] == 0
    assert command("new", model, "--out", "specs/new.yaml")[0] == 2
    text = (tmp_path / "specs" / "new.yaml").read_text()
    jsonschema.validate(yaml.safe_load(text), json.loads((tmp_path / "specs" / "simstudy.schema.json").read_text()))
    bare = {"conditions": {"model": "2pl" if model == "sum-score" else model, "N": 500, "J": 20}}
    written, implied = (simstudy.Study.read(spec).cells[0].condition for spec in ("specs/new.yaml", bare))
    assert written.key == implied.key
    for key in ("omission_rate", "local_dependence", "not_reached", "careless", "- {method"):
        text = text.replace(f"# {key}:", f"{key}:")
    (tmp_path / "specs" / "new.yaml").write_text(text)
    assert len(simstudy.Study.read("specs/new.yaml").cells) >= 16


@pytest.mark.parametrize("name", shipped())
def test_the_schema_accepts_each_shipped_study(name):
    assert not list(VALIDATOR.iter_errors(as_an_editor_reads(shipped()[name].read_text())))


SLIPS = """
replicatons: 5
fit: [2lp]
metrics: rsme
truth: fix
conditions: {model: x}
conditions: {N: lots}
conditions: {N: [500, lots]}
conditions: {J: 0}
conditions: {size: {levels: {small: {N: few}}}}
conditions: {options: {each: [4, many]}}
conditions: {a: {dist: nomal}}
conditions: {a: steep}
conditions: {careless: {persons: 0.1, style: strait}}
vary: {omission_rate: [0, 20]}
fit: {model: 2pl, scores: eep}
fit: [{max_iterations: 0}]
precision: {mcse: 0.01}
tables: {one: {digits: two}}
figures: {one: {kind: pie}}
"""
WITH_FACTORS = """
conditions: {N: [500, 1e3], J: {levels: {short: 10, long: {J: 40}}}, options: {by: J, short: 4, long: 2}}
conditions: {a: {dist: normal, mean: {by: J, 10: 1}}, d: [[1, 0], {each: [[1, 0], [2, 1]]}], size: [small, large]}
conditions: {careless: [0, {persons: {by: N, 500: 0.1}}], ability: {levels: {normal: , wide: {theta: {dist: normal}}}}}
fit: [{scores: {by: N, 500: map}, tolerance: 1e-6}, {function: mine.py:fit, method: mine}]
"""


@pytest.mark.parametrize("line", SLIPS.strip().splitlines())
def test_the_schema_marks_a_slip(line):
    assert not VALIDATOR.is_valid({"conditions": {"model": "2pl"}} | yaml.safe_load(line))


@pytest.mark.parametrize("line", WITH_FACTORS.strip().splitlines())
def test_the_schema_accepts_factors_and_values_that_follow_them(line):
    VALIDATOR.validate({"conditions": {"model": "2pl"}} | as_an_editor_reads(line))


def test_the_reference_tables_are_current():
    script = runpy.run_path(str(Path(__file__).parents[2] / "docs" / "reference_tables.py"))
    pages = {path: path.read_text(encoding="utf-8") for path in script["DOCS"].glob("*.md")}
    for path, text in pages.items():
        assert script["with_current_tables"](text) == text, f"Run python docs/reference_tables.py for {path.name}."
    assert {name for text in pages.values() for name in script["TABLE"].findall(text)} == set(script["TABLES"])


def test_shipped_studies_are_found_by_name(command, tmp_path):
    assert "multiple-attempts/selection" in command("studies")[1]
    assert simstudy.Study.read("recovery").spec == simstudy.Study.read("studies/examples/recovery.yaml").spec
    assert "could be any of" in command("run", "multiple-attempts")[2]
    assert "Did you mean examples/priors?" in command("run", "examples/prior")[2]
    assert "cannot be read" in command("run", "recovery.yaml")[2]


def test_a_study_runs_inside_an_event_loop_and_shows_as_html(tmp_path):
    async def cell():
        spec = {"conditions": {"model": "2pl", "N": [99, 120], "J": 5}, "fit": {"label": "<i>"}, "replications": 2}
        return simstudy.run(spec, tmp_path, workers=2, quiet=True)

    results = asyncio.run(cell())
    page = results._repr_html_()
    assert page.count("<table") == 2 and "&lt;i&gt;" in page and "<i>" not in page
    assert f"{results.summary['value'][0]:.3f}" in page
