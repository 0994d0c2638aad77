"""From a data file to a fit, and from a table of parameters to a study."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import simstudy
from simstudy.model import MODELS

TABLES = Path(__file__).parents[1] / "reference" / "mirt_tables"
GGUM = Path(__file__).parents[2] / "studies" / "examples" / "ggum.py"
CASES = [(name, "", "") for name, model in MODELS.items() if model().defaults()] + [
    ("2pl", "design={each:[[1],[2],[-2],[1,2]]}", ""),
    ("grm", "traits=3 options={each:[2,4]}", ""),
    ("2.5pl", "options=3", "options=3"),
    ("gpcm", "structure=bifactor testlets=4 options=3", "structure=bifactor testlets=4"),
    ("rasch", "structure=testlet testlets={each:[1,2,0]}", "structure=testlet testlets={each:[1,2,0]}"),
    ("nrm", "key={each:[2,4]}", ""),
    ("mcmo", "key={each:[1,2]}", ""),
    ("nlm", "options=3 key={each:[2,3]}", ""),
    ("sirt-mm", "options=5 attempts=3 gammas=1 deltas=1", "options=5 attempts=3 gammas=1 deltas=1"),
    ("mrm", "item_type={each:[cms,select-n,mtf]} options={each:[4,3]}", ""),
    ("mgppm", "traits=3 item_type={each:[rank,pick,mole,graded]} categories=3", ""),
    ("{each:[2pl,{model:grm,options:3},nrm]}", "", ""),
    (str(GGUM), "options=3", ""),
]


def options(settings):
    return [word for setting in settings.split() for word in ("--set", setting.replace(":", ": "))]


def first_sample(spec):
    return simstudy.Study.read(spec).cells[0].condition.draw(1)


@pytest.mark.parametrize(("model", "settings", "told"), CASES, ids=[f"{m[-12:]} {s}" for m, s, _ in CASES])
def test_generate_then_fit_then_study(model, settings, told, command, tmp_path, monkeypatch):
    monkeypatch.setattr("simstudy.api.fit_figures.save_fit_figures", lambda *_: None)  # Slow, and tested apart.
    model = model.replace(":", ": ") if model.startswith("{") else model
    drawing = ["generate", "--model", model, "-N", 900, "-J", 12, *options(f"{settings} booklets=3"), "--out", "d.csv"]
    key = [] if command(*drawing, "--key", "key.csv")[0] else ["--key", "key.csv"]
    assert key or command(*drawing)[0] == 0
    told += " method=mml" * (model.startswith("mrm")) + " se=false max_iterations=40"
    model = model.replace("{model: grm,options: 3}", "grm")
    status, output, errors = command("fit", "d.csv", "--model", model, *key, *options(told), "--out", "fit", "--json")
    assert status < 2, errors
    assert json.loads(output)["n_persons"] == 900

    sample, saved = first_sample(tmp_path / "fit" / "study.yaml"), pd.read_csv(tmp_path / "fit" / "parameters.csv")
    lost = saved.loc[saved["flag"] == "runaway", "item"]
    truth = simstudy.Generated.of(sample)
    assert_allclose(truth.parameters["true"], saved.loc[~saved["item"].isin(lost), "estimate"], atol=1e-9)
    if key:
        given = pd.read_csv(tmp_path / "key.csv").set_index("item").drop(lost.unique()).convert_dtypes()
        assert truth.key.set_index("item").to_csv(index=False) == given.to_csv(index=False)


@pytest.mark.parametrize("model", [name for name, model in MODELS.items() if model().defaults()])
def test_a_file_holds_the_responses_that_were_drawn(model, tmp_path):
    sample = first_sample({"conditions": {"model": model, "N": 900, "J": 10, "booklets": 5}})
    data = simstudy.Generated.of(sample)
    data.responses.to_csv(tmp_path / "d.csv", index=False)
    quick = {"max_iterations": 1} | ({"method": "mml"} if model.startswith("mrm") else {})
    fitted = simstudy.fit(tmp_path / "d.csv", model, key=data.key, **quick)
    assert_array_equal(
        fitted.data.responses, fitted.settings.coding(sample.data.items).responses(sample.data.responses)
    )
    assert_allclose((sample.data.responses >= 0).sum(axis=0), 360)


@pytest.mark.parametrize("form", ["intercepts", "difficulties"])
@pytest.mark.parametrize("model", ["2pl", "3pl", "grm", "gpcm", "nrm"])
def test_mirts_table_gives_mirts_curves(model, form):
    sample = first_sample({"conditions": {"model": model, "N": 9, "parameters": TABLES / f"{model}-{form}.csv"}})
    curves = np.concatenate(sample.bound_model.item_tables(sample.values, np.array([[0.7]])))
    assert_allclose(curves, pd.read_csv(TABLES / f"{model}-curves.csv", index_col=0), atol=1e-9)


def test_mirts_tables_of_mixed_items_and_of_two_traits(tmp_path):
    (tmp_path / "m.csv").write_text('"",a1,d,g,u,d1,d2\nx,1,2,0,1,NA,NA\ny,3,NA,NA,NA,1,-1\nz,2,0,0,1,NA,NA\n')
    for model in ("grm", {"each": ["2pl", "grm"]}):
        data = simstudy.generate(model=model, N=9, parameters=tmp_path / "m.csv")
        assert list(data.parameters["true"]) == [1, 2, 3, 1, -1, 2, 0]
    (tmp_path / "t.csv").write_text("a1,a2,d\n1,0,0\n0,-2,1\n1,1.5,2\n")
    data = simstudy.generate(model="2pl", N=9, parameters=tmp_path / "t.csv", correlation=0.2)
    assert list(data.parameters["true"]) == [1, 0, -2, 1, 1, 1.5, 2, 0.2]
    assert list(data.key["trait1"]) == [1, -2, 1]


@pytest.mark.parametrize(
    ("model", "table", "more", "message"),
    [
        ("2pl", "3pl-intercepts", {}, "has values of g, which 2pl lacks"),
        ("grm", "gpcm-intercepts", {}, "is mirt's table of a gpcm"),
        ("3pl", "grm-intercepts", {}, "has no column g"),
        ("2pl", "grm-intercepts", {}, "for item 1, which needs 1"),
        ("2pl", "2pl-intercepts", {"b": 1}, "Give only one"),
        ("2pl", "2pl-intercepts", {"J": 7}, "has 5 items"),
    ],
)
def test_a_table_that_does_not_suit_the_model_is_refused(model, table, more, message):
    with pytest.raises(simstudy.InputError, match=message):
        simstudy.generate(model=model, N=9, parameters=TABLES / f"{table}.csv", **more)


def test_a_fit_is_printed_and_saved(command, tmp_path):
    data = simstudy.generate(model="2pl", N=500, J=6).responses.rename(columns={"item1": "<b>"})
    data.to_csv(tmp_path / "d.csv", index=False)
    status, output, _ = command("fit", "d.csv", "--model", "2pl", "--out", "fit", "--parameters", "p.csv")
    assert status == 0 and all(word in output for word in ("M2 ", "RMSEA", "SRMSR", "reliability", "S-X2"))
    assert {"scores.csv", "curves-1.pdf"} <= {path.name for path in (tmp_path / "fit").rglob("*")}
    assert command("fit", "d.csv", "--model", "2pl", "--out", "fit")[0] == 2
    assert command("run", "fit/study.yaml", "--replications", 2)[0] == 0
    by_column = simstudy.generate(model="2pl", N=9, a={"file": "p.csv"}, d={"file": "p.csv"})
    assert_allclose(by_column.parameters["true"], pd.read_csv(tmp_path / "p.csv")["estimate"])
    assert "<td>&lt;b&gt;</td>" in simstudy.fit(data, "2pl")._repr_html_()


def block_files(tmp_path, cells=None, key=None, **conditions):
    data = simstudy.generate(N=60, J=6, **conditions)
    responses = data.responses.astype("Int32")
    if cells:
        responses.iloc[4, len(cells) : 2 * len(cells)] = cells
    responses.to_csv(tmp_path / "d.csv", index=False)
    (key or (lambda own: own))(data.key).to_csv(tmp_path / "key.csv", index=False)


SELECT, RANK = {"model": "mrm", "options": 3}, {"model": "mgppm", "traits": 3}


@pytest.mark.parametrize(
    ("conditions", "cells", "key", "message"),
    [
        (SELECT | {"item_type": "cms"}, [0, 0, 0], None, "d.csv:6 (row 5), item item2: 0 0 0 is not a response"),
        (SELECT | {"item_type": "select-n"}, [1, 1, 0], None, "(row 5), item item2: 1 1 0"),
        (SELECT, [1, None, 0], None, "(row 5), item item2: 1 _ 0"),
        (SELECT, [2, 0, 0], None, "(row 5), item item2: 2 0 0"),
        (SELECT, None, lambda key: key[:5], "key.csv has 5 items, but d.csv has 6"),
        (SELECT, None, lambda key: key.assign(option4=0), "row 1: item item1 needs 4 columns"),
        (SELECT, None, lambda key: key.replace("item3", "other"), "row 3: item other is repeated or not in d.csv"),
        (SELECT, None, lambda key: key.assign(option2=[0, 0, 3, 0, 0, 0]), "row 3 (item item3) must have 0 or 1"),
        (RANK, [1, 1, 3], None, "(row 5), item item2: 1 1 3 is not a response to a rank item"),
        (RANK, [1, 2, None], None, "(row 5), item item2: 1 2 _"),
        (RANK | {"item_type": "pick"}, [1, 1, None], None, "(row 5), item item2: 1 1 _"),
        (RANK, None, lambda key: key.assign(trait3=[3, 3, 3, 3, 3, 4]), "cannot identify trait 4"),
        (RANK, None, lambda key: key.assign(trait3=1), "row 1 (item item1) must name different traits"),
        ({"model": "nlm", "options": 3}, None, lambda key: key.assign(key=[0, 1, 7, 0, 0, 0]), "key of item item3"),
    ],
    ids=range(14),
)
def test_a_forbidden_response_or_key_is_named(conditions, cells, key, message, command, tmp_path):
    block_files(tmp_path, cells, key, **conditions)
    status, _, errors = command("fit", "d.csv", "--model", conditions["model"], "--key", "key.csv")
    assert status == 2 and message in errors


def test_columns_and_rows_of_a_key_may_come_in_any_order(tmp_path):
    data = simstudy.generate(model="mrm", N=200, J=4, options=3)
    shuffled = simstudy.fit(data.responses.iloc[:, ::-1], "mrm", key=data.key.iloc[::-1, ::-1], method="mml")
    plain = simstudy.fit(data.responses, "mrm", key=data.key, method="mml")
    assert_allclose(
        *(own.parameters.sort_values(["item", "parameter", "index"]).estimate for own in (shuffled, plain)), atol=1e-3
    )


def test_a_column_that_could_be_two_parameters_is_refused(tmp_path):
    (tmp_path / "p.csv").write_text("lambda1,lambda2,lambda3,pull\n" + "-1,0,1,-0.5\n" * 4)
    given = {"model": "nrm-2d", "N": 9, "options": 3, "lambda": {"file": tmp_path / "p.csv"}}
    with pytest.raises(simstudy.InputError, match="cannot tell the column lambda2"):
        simstudy.generate(**given, lambda2={"file": tmp_path / "p.csv"})
    data = simstudy.generate(**given, lambda2={"file": tmp_path / "p.csv", "column": "pull"})
    assert list(data.truth["lambda2"]) == [-0.5] * 4


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("item,a,b\nx,1,0\ny,2,1\nTotal,3,1\n", r"p.csv:4 .row 3., column item: Total looks like a summary"),
        ("item,a,b\nx,1,0\ny,NA,1\n", r"p.csv:3 .row 2. has no value of a"),
        ("item,a,b,c\nx,1,0,0.2\ny,1,1,0.1\n", "has values of c"),
        ("item,parameter,estimate\nx,a,1\nx,d,1\ny,d,0\n", "item y has no value of a"),
    ],
    ids=range(4),
)
def test_a_fault_in_a_table_is_named(text, message, tmp_path):
    (tmp_path / "p.csv").write_text(text)
    with pytest.raises(simstudy.InputError, match=message):
        simstudy.generate(model="2pl", N=9, parameters=tmp_path / "p.csv")
