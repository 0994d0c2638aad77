"""A table of true values is used whole or refused, and no setting is taken for another."""

import ntpath
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax

import simstudy

AWKWARD, WRITTEN = (Path(__file__).parents[1] / "data" / folder for folder in ("awkward", "written"))
GGUM = Path(__file__).parents[2] / "studies" / "examples" / "ggum.py"


@pytest.fixture
def table(tmp_path):
    def path(text):
        if text.endswith(".csv"):
            return AWKWARD / text
        (tmp_path / "p.csv").write_text(text.replace(" ", "\n"))
        return tmp_path / "p.csv"

    return path


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr("simstudy.api.fit_figures.save_fit_figures", lambda *_: None)


def truth(model, parameters, **more):
    return simstudy.generate(model=model, N=5, parameters=parameters, **more).truth


@pytest.mark.parametrize(
    ("model", "text", "message"),
    [
        ("3pl", "abcd.csv", r"has both b and d, which disagree.*ignore: \[d\]"),
        ("gpcm", "location_and_steps.csv", "has both b and d, which disagree"),
        ("gpcm", "mirt_graded.csv", "is mirt's table of a grm"),
        ({"each": ["gpcm", "grm"], "counts": [2, 2]}, "mirt_graded_and_gpcm.csv", "is mirt's table of a grm"),
        ("grm", "mirt_graded_and_gpcm.csv", "is mirt's table of a gpcm"),
        ("gpcm", "a,b,b1,b2 1,2,0.5,-0.5", "is a value of b, and so is the column b"),
        ("gpcm", "a,b,tau1,tau2 1,2,0.5,-0.5", "has values of tau1 and tau2"),
        ("gpcm", "a,d0,d1,d2 1,0,1,2", "has a column d0"),
        ("grm", "a,d1,d3 1,1,-1", "up to 3, but not all"),
        ("nrm", "a,d1,d2,d3 1,0,1,2", "one value of a for item 1, but nrm needs 3"),
        ("2pl", "a,b,D 1,0,1.7 2,1,1.7", "scaling constant"),
        ("2pl", "a,D 1,1.702 2,1.702", "scaling constant"),
        ("2pl", "a,b,se_a,se_b 1,0,0.1,0.1", r"ignore: \[se_a, se_b\]"),
        ("2pl", "item,model,a,b x,probit,1,0", "has values of model"),
        ("3pl", "a,b,c,g 1,0,0.5,0.2", "has values of c"),
        ("3pl", "a,b,g,u 1,0,0.2,0.9", "has values of u"),
        ({"each": ["2pl", "3pl"]}, "a,d,g 1,0,0.2 1,0,0.2", "has values of g, which 2pl lacks"),
        ("2pl", "item,parameter,true,estimate x,a,1,2 x,d,0,1", "has the columns estimate and true"),
        ("2pl", "item,parameter,estimate x,a,1 x,d,0 ,theta_variance,2", "theta_variance"),
        ("2pl", "item,parameter,estimate,flag x,a,10,runaway x,d,0,", "runaway estimates for x"),
    ],
    ids=range(20),
)
def test_a_column_that_would_be_lost_or_misread_is_refused(model, text, message, table):
    with pytest.raises(simstudy.InputError, match=message):
        truth(model, table(text))


def test_columns_that_are_ignored_by_name_or_say_nothing_new(table):
    given = pd.read_csv(AWKWARD / "abcd.csv")
    found = truth("3pl", {"file": AWKWARD / "abcd.csv", "ignore": "d"})
    assert_allclose([found["a"], found["d"], found["g"]], [given.a, -given.a * given.b, given.c])
    assert_allclose(truth("2pl", table("item,area,a,b,d,g,u 1,algebra,1.23,0.41,-0.5,0,1"))["d"], [-0.5])
    assert_allclose(truth("gpcm", table("a,b1,b2,d1,d2 2,-1,0.5,2,1"))["d"], [[2, 1]])
    assert_allclose(truth("gpcm", table("a,d1,d2 1,2,1"))["d"], [[2, 1]])
    assert_allclose(truth("2pl", {"file": table("a,d,se_a,se_d 1,2,3,4"), "ignore": "se_*"})["d"], [2])
    assert_allclose(truth("2pl", WRITTEN / "items.xlsx")["d"], [1.2, 0, -1.5])


def test_mirts_table_of_graded_and_partial_credit_items():
    path, model = AWKWARD / "mirt_graded_and_gpcm.csv", {"each": ["grm", "gpcm"], "counts": [2, 2]}
    sample = (
        simstudy.Study.read({"conditions": {"model": model, "N": 9, "parameters": path}}).cells[0].condition.draw(1)
    )
    curves = np.hstack(sample.bound_model.item_tables(sample.values, np.array([[0.7]]))).T
    given = pd.read_csv(path)
    logits, intercepts = 0.7 * given[["a1"]].to_numpy(), given[["d0", "d1", "d2", "d3"]].to_numpy()
    assert_allclose(curves[:2], -np.diff(expit(logits + intercepts[:, 1:])[:2], prepend=1, append=0))
    assert_allclose(curves[2:], softmax(logits * np.arange(4) + intercepts, axis=1)[2:])


def test_mirts_table_of_binary_and_nominal_items(table):
    text = '"",a1,d,g,u,ak0,ak1,ak2,d0,d1,d2 x,1.5,1,0,1,NA,NA,NA,NA,NA,NA y,2,NA,NA,NA,0,0.4,2,0,1,-1'
    drawn = simstudy.generate(model={"each": ["2pl", "nrm"]}, N=5, parameters=table(text))
    assert_allclose(drawn.parameters["true"], [1.5, 1, 0, 0.8, 4, 0, 1, -1])


def test_a_fits_parameters_are_a_truth_in_python(tmp_path):
    data = simstudy.generate(model="nlm", N=1500, J=6, options=3, seed=2)
    again = simstudy.generate(model="nlm", N=5, parameters=data.parameters, key=data.key)
    assert_allclose(again.parameters["true"], data.parameters["true"])

    fitted = simstudy.fit(AWKWARD / "likert_only.csv", "grm")
    spec = {"conditions": {"model": "grm", "N": 200, "parameters": fitted.parameters}, "replications": 2}
    simstudy.run(spec, tmp_path / "results", workers=1)
    replayed = simstudy.replay(tmp_path / "results", replication=1)
    assert_allclose(replayed.data.parameters["true"], fitted.parameters["estimate"])


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("model: 2pl, D: 0", "must be a scaling constant from 1 to 1.9. The intercept is d"),
        ("model: 2pl, D: [1, 2, 3]", "the number of dimensions is traits"),
        ("model: rasch, D: 1.7", "conditions.D applies to no model.*slopes are in logits"),
        ("model: 2pl, groups: {one: {}, two: {D: 1.7}}", "two.D does not apply to a group"),
        ("model: mcm, C: 4", "may be a number of categories"),
        ("model: 2pl, B: 500", "may be a number of booklets or replications"),
        ("model: 2pl, a: [0,8, 1,5]", "has 0,8, which may be one number or two"),
        ("model: 2pl, b: {each: [-1,5, 0, 1]}", "has -1,5"),
        ("model: {each: [{model: 3pl, c: 0.2}, grm]}", "guessing parameter of 3pl is g"),
        ("model: 3pl, c: 0.2", "guessing parameter of 3pl is g"),
        ("model: graded", r"Did you mean grm\?"),
        ("model: 2PLM", r"Did you mean 2pl\?"),
        ("model: 2pl, difficulty: 1", r"Did you mean b\?"),
        ("model: 2pl, b: {dist: truncnorm}", r"Did you mean truncated-normal\?"),
        ("model: 2pl, b: {dist: truncated-normal, low: 2, high: 1}", "leaves no values"),
        (f"model: 2pl, design: {{file: '{AWKWARD / 'answers.csv'}'}}", "holds right answers"),
    ],
    ids=range(16),
)
def test_a_setting_in_another_notation_gets_the_way_out(lines, message, tmp_path):
    (tmp_path / "s.yaml").write_text(f"conditions: {{N: 50, J: 5, {lines}}}", encoding="utf-8")
    with pytest.raises(simstudy.InputError, match=message):
        simstudy.Study.read(tmp_path / "s.yaml")


def test_numbers_with_one_reading_are_taken(tmp_path):
    (tmp_path / "s.yaml").write_text("conditions: {model: 2pl, N: 1.000, J: 5}")
    with pytest.raises(simstudy.InputError, match="decimals or thousands"):
        simstudy.Study.read(tmp_path / "s.yaml")
    lists = "N: [100,200,\n  300], J: [4,5,6, 7,8,9], A: 1.000, D: {dist: normal}"
    (tmp_path / "s.yaml").write_text(f"conditions: {{model: 2pl, {lists}}}")
    assert len(simstudy.Study.read(tmp_path / "s.yaml").cells) == 18


def test_a_truncated_normal_is_a_normal_without_its_tails():
    cut = {"dist": "truncated-normal", "mean": 1, "sd": 2, "low": 0, "high": 4}
    drawn = simstudy.generate(model="2pl", N=40_000, J=1, theta=cut).truth["theta"]
    normal = np.random.default_rng(1).normal(1, 2, 200_000)
    shares = [0, 0.1, 0.5, 0.9, 1]
    assert_allclose(np.quantile(drawn, shares), np.quantile(normal[(normal > 0) & (normal < 4)], shares), atol=0.03)


def test_runaway_estimates_are_named_and_left_out_of_a_saved_study(command, tmp_path, no_figures):
    status, _, errors = command("fit", AWKWARD / "near_duplicate.csv", "--model", "2pl", "--out", "x")
    assert status == 0 and "a of q7, d of q7, a of q8 and d of q8" in errors and "leaves out q7 and q8" in errors
    sample = simstudy.Study.read(tmp_path / "x" / "study.yaml").cells[0].condition.draw(1)
    estimates = pd.read_csv(tmp_path / "x" / "parameters.csv")["estimate"]
    assert len(estimates) == 16
    assert_allclose(simstudy.Generated.of(sample).parameters["true"], estimates[:12])


def test_a_mixed_test_keeps_each_items_model_when_one_is_left_out(tmp_path, no_figures):
    data = pd.read_csv(AWKWARD / "binary_and_likert.csv").assign(q1=1)
    simstudy.fit(data, {"each": ["2pl", "gpcm"], "counts": [3, 3]}).save(tmp_path / "x")
    sample = simstudy.Study.read(tmp_path / "x" / "study.yaml").cells[0].condition.draw(1)
    assert [item.categories for item in sample.data.items] == [2, 2, 4, 4, 4]


def test_a_spec_on_another_drive_names_the_model_in_full(command, tmp_path, monkeypatch, no_figures):
    fitted = simstudy.fit(simstudy.generate(model=GGUM, N=400, J=6).responses, GGUM, se=False, max_iterations=3)
    with monkeypatch.context() as windows:
        windows.setattr("os.path.relpath", lambda *_, relpath=ntpath.relpath: relpath("C:\\models", "D:\\studies"))
        assert command("new", GGUM, "--out", "new.yaml")[0] == command("new", "--out", "plain.yaml")[0] == 0
        fitted.save(tmp_path / "x")
    for spec in ("new.yaml", "x/study.yaml"):
        assert Path(simstudy.Study.read(tmp_path / spec).cells[0].condition.model.code.place) == GGUM.resolve()


def test_another_programs_script_is_found_beside_the_caller(tmp_path):
    (tmp_path / "eh.py").write_text("import sys\nopen(sys.argv[2], 'w').write('name,value\\nanswer,42\\n')\n")
    call = compile("simstudy.outside(python, 'eh.py', data=[[0, 1]])", tmp_path / "mine.py", "eval")
    assert eval(call, {"simstudy": simstudy, "python": sys.executable}) == {"answer": 42}
