import re
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

import simstudy

HEAD = "conditions:\n  model: 2pl\n  N: 100\n  J: 5\n"


@pytest.fixture
def read(tmp_path):
    def parse(text):
        (tmp_path / "study.yaml").write_text(text)
        return simstudy.Study.read(tmp_path / "study.yaml")

    return parse


def levels(study):
    return [tuple(cell.levels.values()) for cell in study.cells]


def test_factors_cross_and_cells_can_be_left_out(read):
    study = read("""
conditions:
  model: [2pl, grm]
  N: [1e2, 200]
  J: 5
  ability: {levels: {normal: {}, wide: {theta: {dist: normal, sd: 2}}}}
  options: 3
exclude: [{model: grm, N: 100}, {ability: wide, N: [200]}]
fit: [generating, {model: gpcm, where: {model: grm}}]
""")
    assert levels(study) == [
        ("2pl", 100, "normal"),
        ("2pl", 100, "wide"),
        ("2pl", 200, "normal"),
        ("grm", 200, "normal"),
    ]
    assert [len(cell.fits) for cell in study.cells] == [1, 1, 1, 2]


def test_variations_keep_the_baseline_once(read):
    study = read("""
conditions: {model: sirt-mm, N: [100, 200], J: 5}
vary:
  attempts: [2, 4]
  J: [8]
  b: {levels: {usual: {dist: uniform, low: -2, high: 2}, hard: {dist: uniform, low: 0, high: 2}}}
""")
    assert levels(study)[:4] == [
        (100, 4, 5, "usual"),
        (100, 2, 5, "usual"),
        (100, 4, 8, "usual"),
        (100, 4, 5, "hard"),
    ]
    assert len({cell.condition.key for cell in study.cells}) == len(study.cells) == 8


def test_a_variation_that_only_the_fits_follow_keeps_all_its_levels(read):
    study = read(HEAD + "vary: {fitted: [1pl, 2pl], N: [50]}\nfit: {label: it, model: {by: fitted}}")
    assert levels(study) == [("1pl", 100), ("2pl", 100), ("1pl", 50)]
    assert [cell.fits[0].fit.model.name for cell in study.cells] == ["1pl", "2pl", "1pl"]


def test_values_for_each_item(read, tmp_path):
    (tmp_path / "items.csv").write_text("item;D_1;d_2\nx;1,5;-1\ny;2;\n\nz;0;-2\n")
    study = read("""
conditions:
  model: grm
  N: [100, 200]
  options: {each: [3, 2]}
  d: {file: items.csv}
  a: {by: N, 100: {each: [1, 2]}, 200: {mix: [1, 2], counts: [1, 2]}}
""")
    first, second = (cell.condition for cell in study.cells)
    assert_allclose(first.draw_items(1)[1], [1, 1.5, -1, 1, 0, -2, 2, 2])
    slopes = {tuple(second.draw_items(r)[1][[0, 3, 6]]) for r in range(1, 30)}
    assert slopes == {(1, 2, 2), (2, 1, 2), (2, 2, 1)}
    (tmp_path / "items.csv").write_text("item;D_1;d_2\nx;1,25;-1\ny;2;\n\nz;0;-2\n")
    assert simstudy.Study.read(tmp_path / "study.yaml").cells[0].condition.key != first.key


def test_a_fit_inherits_the_data_but_not_the_structure(read):
    study = read("conditions: {model: sirt-mm, gammas: 1, attempts: 2, N: 99, J: 5}\nfit: [generating, sirt-mm]")
    assert [planned.parameters for planned in study.cells[0].fits] == [("a", "b", "gamma2"), ("a", "b")]
    assert read(HEAD + "  options: 5\nfit: [2.5pl]").cells[0].fits[0].fit.options == 5


BAD = [
    (
        HEAD + "  omision_rate: 0.1",
        r":5: conditions.omision_rate is not a setting. Did you mean omission_rate\?",
    ),
    (HEAD + "replicatons: 5", r":5: replicatons is not a setting here. Did you mean replications\?"),
    (HEAD.replace("2pl", "2lp"), r":2: conditions.model cannot be 2lp"),
    (HEAD.replace("100", "-5"), r":3: conditions.N is -5, but must be a whole number"),
    (HEAD.replace("100", "[1,000]"), "no comma between thousands"),
    (HEAD.replace("100", "[50, 50]"), "level 50 twice"),
    (HEAD.replace("  J: 5\n", ""), ":1: conditions lacks J"),
    (HEAD + "  N: 200", ":5: conditions.N is given twice"),
    (HEAD + "  gammas: 1", ":5: conditions.gammas applies to no model"),
    (HEAD + "  b: 1\n  d: 1", "sets the same thing"),
    (HEAD + "  a: normal(0, 1)", "must be a number, a distribution such as"),
    (HEAD + "  a: {dist: normal, sd: -1}", "conditions.a.sd is -1, but must be above 0"),
    (HEAD + "  a: {dist: lognormal, meanlog: 0, sd: 1}", "meanlog and sdlog, or mean and sd"),
    (HEAD + "  a: {mix: [1, 2], counts: [1, 1]}", "add up to 5"),
    (HEAD + "  a: {file: none.csv}", "none.csv, which cannot be read"),
    (HEAD + "  a: {by: N, 200: 1}", "no value for N = 100"),
    (HEAD + "  theta: 0", "varies between persons"),
    (HEAD + "  value: {levels: {x: {}}}", "cannot be a factor"),
    (HEAD + "  size: {levels: {x: {N: 3}}}", "Set it in one place"),
    (HEAD + "exclude: [{N: 10}]", "has no level 10"),
    (HEAD + "fit: [2pl, 2pl]", "two fits labelled 2pl"),
    (HEAD + "fit: [sirt-mm]", ":5: fit is impossible: sirt-mm needs items with several attempts"),
    (HEAD + "fit: [{model: 2pl, priors: {g: {dist: normal}}}]", "prior on g"),
    (HEAD.replace("2pl", "[sirt-mm]") + "fit: [2pl]", "where model = sirt-mm: .* Add scoring: first-attempt"),
    (HEAD.replace("2pl", "sirt-mm") + "  gammas: 3", "allow at most 2"),
    (HEAD.replace("2pl", "grm") + "  d: 1", "equal thresholds"),
    (HEAD.replace("2pl", "3pl") + "  g: 1.5", "between 0 and 1"),
    (HEAD + "metrics: [rsme]", r"Did you mean rmse\?"),
    (HEAD + "metrics: [{metric: bias, parameter: gamma2}]", "cannot be gamma2"),
    (HEAD + "name: ../up", "folder's name"),
    (HEAD + " fit: [", "not valid YAML"),
    ("", "is empty"),
    ("a: &a [*a]", "nested 20 deep"),
    ("[" * 100_000, "nest"),
]


@pytest.mark.parametrize(("text", "message"), BAD, ids=[message[:30] for _, message in BAD])
def test_a_bad_spec_gets_one_message_and_starts_no_work(text, message, command, tmp_path):
    (tmp_path / "study.yaml").write_text(text)
    status, output, errors = command("run", "study.yaml")
    assert (status, output, errors.count("\n")) == (2, "", 1)
    assert errors.startswith("error: study.yaml") and re.search(message, errors)
    assert not (tmp_path / "results").exists()


@pytest.mark.parametrize("path", sorted((Path(__file__).parents[2] / "studies").rglob("*.yaml")), ids=lambda p: p.stem)
def test_every_shipped_study_is_valid(path):
    assert simstudy.Study.read(path).cells
