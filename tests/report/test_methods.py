"""The methods say what was run, in words that a manuscript can take."""

import re
import shutil
from pathlib import Path

import pytest

import simstudy
from simstudy.api.analysis import findings_of
from simstudy.model import MODELS
from simstudy.report.methods import methods
from simstudy.report.methods.estimation import estimation
from simstudy.report.methods.evaluation import truth_policy
from simstudy.report.methods.generation import generation
from simstudy.report.methods.given import GivenTables
from simstudy.report.methods.references import references_in
from simstudy.runs.workload import find_workload
from simstudy.spec.shipped import shipped

ROOT = Path(__file__).parents[2]
CITED = re.compile(r"[A-Z][\w-]+(?: & [A-Z][\w-]+| et al\.)?, (?:19|20)\d\d\b")


def planned(spec, folder):
    """Return the text on a study's data and fits, and its tables, without running it."""
    manifest, tables = find_workload(simstudy.Study.read(spec), folder).manifest, GivenTables()
    return " ".join([*generation(manifest.cells, tables), *estimation(manifest)]), tables.grids


def ran(spec, folder):
    results = simstudy.run(spec, folder, replications=2, workers=1, quiet=True)
    return methods(findings_of(results))


@pytest.mark.parametrize("name", shipped())
def test_no_shipped_study_is_described_in_the_terms_of_the_code(name, tmp_path):
    text, _ = planned(shipped()[name], tmp_path)
    assert not re.search(r"[{}]|\['|None|dist =|each =|with generating|the the ", text), text
    assert len(references_in(text)) == len(set(CITED.findall(text)))


def test_every_cited_work_has_a_reference():
    sources = [path.read_text(encoding="utf-8") for path in (ROOT / "simstudy/report/methods").glob("*.py")]
    cited = {*CITED.findall(" ".join(sources)), *(model.citation.source for model in MODELS.values())} - {""}
    assert len(cited) > 30
    assert [work for work in cited if len(references_in(f"({work})")) != 1] == []


def test_a_study_is_described_from_its_design_to_its_failures(tmp_path):
    a = {"dist": "lognormal", "meanlog": 0.1, "sdlog": 0.4, "high": 3}
    conditions = {"model": "grm", "N": [200, 300], "J": 6, "options": 4, "a": a, "careless": [0, 0.1]}
    fits = ["generating", {"model": "gpcm", "max_iterations": 1, "label": "hasty"}]
    described = ran({"conditions": conditions, "fit": fits, "metrics": "rmse"}, tmp_path)
    for words in (
        "We crossed sample size (N = 200 or 300) and “careless” (0 or 0.1), which gave 4 conditions.",
        "A data set had 6 items.",
        "graded response model (GRM; Samejima, 1969)",
        "Items had 4 categories.",
        "a ~ Lognormal(0.1, 0.4²), truncated above at 3",
        "10% of the persons answered all items at random (if careless = 0.1).",
        "with the GRM and the generalized partial credit model (GPCM; Muraki, 1992) [“hasty”]",
        "by marginal maximum likelihood",
        "equally spaced nodes",
        "Of the 16 fits, 8 (50%) failed. The results rest on the fits that converged",
    ):
        assert words in described.text()
    assert [entry.split(",")[0] for entry in described.references] == ["Bock", "Morris", "Muraki", "Samejima"]


def test_given_values_go_into_a_table(tmp_path):
    slopes, steps = [0.5, 1, 1.5, 2, 2.5, 3], [[-1, 0.25 * item] for item in range(6)]
    conditions = {"model": "grm", "N": [200, 400], "J": 6, "options": 3, "a": {"each": slopes}, "b": {"each": steps}}
    text, (table,) = planned({"conditions": conditions}, tmp_path)
    assert "The item parameters were a and b as in Table M1." in text
    assert table.flat_header() == ["Item", "a", "b[1]", "b[2]"]
    assert table.body()[3] == ["4", "2", "\N{MINUS SIGN}1", "0.75"]


def test_groups_and_what_a_fit_holds_are_described(tmp_path):
    focal = {"share": 0.25, "theta": {"dist": "normal", "mean": 1, "sd": 2}, "shift": {"items": [5, 6, 8], "b": 0.4}}
    conditions = {"model": "3pl", "N": 400, "J": 8, "groups": {"men": {}, "women": focal}}
    fit = {"anchors": ["1-3"], "fix": {"g": 0.2}, "method": "bayes", "rhat": 1.01}
    text, _ = planned({"conditions": conditions, "fit": fit}, tmp_path)
    for words in (
        "The group “women”, with 25% of the persons, had θ ~ N(1, 2²).",
        "b of items 5\N{EN DASH}6 and 8 was shifted by 0.4",
        "items 1\N{EN DASH}3 as anchors",
        "g fixed at 0.2",
        "N(0, 2²) for any other item parameter",
        "an R-hat below 1.01",
    ):
        assert words in text


def test_it_says_only_what_holds_for_the_study(tmp_path):
    plain = ran(ROOT / "studies/examples/t-test.yaml", tmp_path / "plain").text()
    assert "the function t_test.py:analyse" in plain
    assert not any(words in plain for words in ("EAP", "Item parameters", "ran to a bound", "likelihood"))
    conditions = {"model": "2pl", "N": 200, "J": 6, "a": 1, "d": 0}
    given = ran({"conditions": conditions, "fit": {"known": "truth"}, "metrics": "rmse"}, tmp_path / "given").text()
    assert "held at their given values" in given and "the items held at their true values" in given
    assert "likelihood" not in given


def test_the_report_of_a_folder_of_the_first_format_has_its_methods(tmp_path):
    folder = shutil.copytree(ROOT / "tests/stored/format-1", tmp_path / "old")
    page = simstudy.write_report(folder, formats="svg").read_text(encoding="utf-8")
    text = (folder / "methods.txt").read_text(encoding="utf-8")
    assert "Responses were generated from the" in text and "simstudy 0.1.0" in text
    assert text.partition(".")[0] in page


def test_items_that_are_picked_from_plausible_values_are_not_said_to_be_held(tmp_path):
    (tmp_path / "items.csv").write_text("item,a,d\n" + "".join(f"i{j},1,0\n" for j in range(6)))
    rows = (f"i{j},a,,0.9,1,1.1\ni{j},d,,-0.1,0,0.1\n" for j in range(6))
    (tmp_path / "draws.csv").write_text("item,parameter,index,draw1,draw2,draw3\n" + "".join(rows))
    files = {"parameters": str(tmp_path / "items.csv"), "parameter_draws": str(tmp_path / "draws.csv")}
    text = ran({"conditions": {"model": "2pl", "N": 200} | files, "metrics": "rmse"}, tmp_path / "out").text()
    assert "The true item parameters were picked at random from 3 sets of plausible values around these." in text
    assert "Item parameters and persons were drawn anew in each replication." in text


def test_the_specific_traits_of_testlets_are_no_item_parameters(tmp_path):
    conditions = {"model": "2pl", "N": 200, "J": 9, "structure": "testlet", "testlets": 3, "a": 1, "d": 0}
    manifest = find_workload(simstudy.Study.read({"conditions": conditions | {"testlet_sd": 1}}), tmp_path).manifest
    items, _, persons = " ".join(generation(manifest.cells, GivenTables())).partition("Persons had")
    assert "specific" not in items.partition("item parameters were")[2]
    assert "specific" in persons
    assert "held at their given values" in truth_policy(manifest)[0]
