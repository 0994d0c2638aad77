"""New specs, the schema, shipped studies and notebooks."""

import asyncio
import json
from pathlib import Path

import jsonschema
import pytest
import yaml

import simstudy
from simstudy.model import MODELS
from simstudy.spec import descriptions
from simstudy.spec.fits import FIT_KEYS
from simstudy.spec.keys import GENERAL_KEYS, built_in_settings
from simstudy.spec.schema import spec_schema
from simstudy.spec.shipped import FOLDER, shipped

VALIDATOR = jsonschema.Draft7Validator(spec_schema())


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
    assert not list(VALIDATOR.iter_errors(yaml.safe_load(shipped()[name].read_text())))


@pytest.mark.parametrize(
    "wrong", [{"replicatons": 5}, {"fit": ["2lp"]}, {"metrics": "rsme"}, {"conditions": {"model": "x"}}]
)
def test_the_schema_marks_a_slip(wrong):
    assert not VALIDATOR.is_valid({"conditions": {"model": "2pl"}} | wrong)


def test_every_key_is_described_and_documented():
    page = (Path(__file__).parents[2] / "docs" / "spec.md").read_text()
    assert {*GENERAL_KEYS, *built_in_settings()} <= set(descriptions.CONDITIONS)
    assert set(FIT_KEYS) <= set(descriptions.FIT)
    assert not [
        key for key in descriptions.STUDY | descriptions.CONDITIONS | descriptions.FIT if f"`{key}`" not in page
    ]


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
