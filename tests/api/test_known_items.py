"""`known` with a table of item parameters, on a user's data."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import simstudy
from simstudy.estimate.known import placed_values
from simstudy.model import MODELS
from simstudy.model.bound import bind

MIRT = Path(__file__).parents[1] / "reference" / "mirt_tables"
ITEMS = pd.DataFrame({"item": list("wxyz"), "a": [1.0, 1.2, 0.8, 1.5], "d": [0.5, 0.0, -0.5, 1.0]})
DATA = pd.DataFrame([[1, 0, 1, 1], [0, 0, 1, 0], [1, 1, 0, 1], [0, 1, 0, 0]], columns=list("wxyz"))


@pytest.mark.parametrize("model", ["2pl", "3pl", "grm"])
def test_the_command_scores_the_reference_at_its_items(reference, command, model):
    folder, expected = reference(f"sim_scores_{model}")
    known = ("--set", f"known={folder / 'items.csv'}", "--set", "scores=wle")
    status, output, _ = command("fit", folder / "responses.csv", "--model", model, *known, "--scores", "scores.csv")
    assert status == 0
    assert "0 parameters" in output
    assert_allclose(pd.read_csv("scores.csv")["theta"], expected["wle"]["theta"], atol=5e-4)


@pytest.mark.parametrize(
    ("model", "conditions"),
    [
        *((name, {}) for name in ("1pl", "2.5pl", "3pl", "grm", "gpcm", "nrm", "rasch", "pcm", "rsm", "sirt-mm")),
        ("2pl", {"traits": 2}),
        ("2pl", {"D": 1.7}),
        ({"each": ["2pl", "grm"]}, {}),
    ],
    ids=str,
)
def test_a_fits_own_table_gives_its_scores_again_in_any_order_of_columns(model, conditions):
    data = simstudy.generate(model=model, N=1500, J=6, **conditions)
    first = simstudy.fit(data.responses, model, key=data.key, se=False, **conditions)
    columns, table = data.responses.columns[[2, 5, 4, 3, 0, 1]], first.parameters.assign(flag="")
    again = simstudy.fit(data.responses[columns], model, key=data.key, known=table, **conditions)
    assert (again.n_parameters, again.converged) == (0, True)
    assert again.log_likelihood == pytest.approx(first.log_likelihood, abs=0.01)
    assert_allclose(again.scores, first.scores, atol=2e-3)


@pytest.mark.parametrize("model", ["2pl", "3pl", "grm", "gpcm", "nrm"])
@pytest.mark.parametrize("form", ["intercepts", "difficulties"])
def test_mirts_tables_give_mirts_curves(model, form):
    path, curves = MIRT / f"{model}-{form}.csv", pd.read_csv(MIRT / f"{model}-curves.csv")
    names = pd.read_csv(path, index_col=0).index
    fit = simstudy.fit(pd.DataFrame([[0] * len(names)], columns=names), model, known=path, se=False)
    tables = fit.result.estimates.bound_model.item_tables(fit.result.estimates.values, np.array([[0.7]]))
    assert_allclose(np.vstack(tables), curves[["V1"]], atol=1e-6)


def test_some_known_items_put_the_others_and_the_population_on_their_scale():
    data = simstudy.generate(model="2pl", N=20_000, J=12, theta={"dist": "normal", "mean": 0.8, "sd": 1.3})
    fit = simstudy.fit(data.responses, "2pl", known={"from": data.parameters, "items": ["1-6"]})
    found, truth = fit.parameters, [*data.parameters.iloc[:, -1], 0.8, 1.3**2]
    assert (fit.n_parameters, found["parameter"].iloc[-2:].tolist()) == (14, ["theta_mean", "theta_variance"])
    assert (np.abs(found["estimate"] - truth) <= 4 * found["se"].fillna(1e-9)).all()


@pytest.mark.parametrize(
    ("columns", "model", "estimated"),
    [
        (["a"], "2pl", {"d", "theta_variance"}),
        (["g"], "3pl", {"a", "d"}),
        (["a", "d"], "3pl", {"g", "theta_mean", "theta_variance"}),
    ],
)
def test_what_a_table_does_not_give_is_estimated(columns, model, estimated):
    data = simstudy.generate(model=model, N=1000, J=8)
    table = simstudy.fit(data.responses, model, known=pd.DataFrame({c: data.truth[c] for c in columns})).parameters
    assert set(table.query("flag != 'fixed'")["parameter"]) == estimated


def test_a_stated_prior_replaces_the_standard_one():
    usual, shifted = (simstudy.fit(DATA, "2pl", known=ITEMS, theta_mean=mean).scores for mean in (None, 1))
    easier = simstudy.fit(DATA, "2pl", known=ITEMS.assign(d=ITEMS["d"] + ITEMS["a"])).scores
    assert_allclose(shifted, easier + 1, atol=1e-4)
    assert (shifted > usual).all(axis=None)


def test_one_person_is_scored_on_a_part_of_the_bank():
    data = simstudy.generate(model="grm", N=200, J=8)
    short = data.responses.iloc[:, 2:6]
    row = short[short.min(axis=1).gt(0) & short.max(axis=1).lt(short.max(axis=None))].iloc[:1]
    with pytest.raises(simstudy.InputError, match="may count from 0 or from 1. Set first_code"):
        simstudy.fit(row, "grm", known=data.parameters)
    alone = simstudy.fit(row, "grm", known=data.parameters, first_code=0).scores
    assert_allclose(alone, simstudy.fit(short, "grm", known=data.parameters).scores.loc[row.index], atol=1e-3)


@pytest.mark.parametrize(
    ("known", "columns", "message"),
    [
        (ITEMS, "wxyq", "do not match. Only the table has z, and only the data have q"),
        (ITEMS, "abcd", "have no item in common"),
        (ITEMS.assign(item=list("wxyy")), "wxyz", "has 2 rows for the item y"),
        (ITEMS[["a", "d"]][:3], "wxyz", "has 3 items and the data have 4"),
        (ITEMS.assign(item=[2, 3, 4, 5]), "wxyz", "numbers its items from 2 to 5"),
        (ITEMS.assign(item=[1, 2, 3, 4]), ["q2", "q1", "q3", "q4"], "q2 may be number 2 by its name or 1 by its place"),
        ({"from": ITEMS[:2], "items": ["w", "z"]}, "wxyz", "has no row for z"),
        (ITEMS.assign(g=0.2), "wxyz", "has values of g, which 2pl lacks"),
        (ITEMS[["item", "d"]].rename(columns={"d": "b"}), "wxyz", "b of w can be known only with its slope"),
        (ITEMS[["item"]].assign(slope=1), "wxyz", "has none of the parameters of 2pl"),
        ("truth", "wxyz", "only a study has"),
        ({"from": ITEMS, "N": 50}, "wxyz", "applies only with from: calibration"),
    ],
    ids=range(12),
)
def test_known_items_that_do_not_suit_the_data_are_refused(known, columns, message):
    with pytest.raises(simstudy.InputError, match=message):
        simstudy.fit(DATA.set_axis(list(columns), axis=1), "2pl", known=known)


def test_columns_without_names_are_not_taken_for_the_first_items_of_a_longer_table():
    data = simstudy.generate(model="2pl", N=50, J=8)
    with pytest.raises(simstudy.InputError, match="has 8 items and the data have 4, and no names"):
        simstudy.fit(data.responses.to_numpy()[:, 4:], "2pl", known=data.parameters)
    assert simstudy.fit(data.responses.to_numpy(), "2pl", known=data.parameters).n_parameters == 0


def test_thresholds_out_of_order_and_slopes_that_should_be_equal_are_refused():
    with pytest.raises(simstudy.InputError, match="d of w must be in the order of the categories"):
        simstudy.fit(DATA, "grm", known=ITEMS[["item", "a"]].assign(d1=-1, d2=1))
    with pytest.raises(simstudy.InputError, match="1pl has one a for all items"):
        simstudy.fit(DATA, "1pl", known=ITEMS)


def test_the_command_replays_an_adaptive_test_on_a_matrix_of_responses(reference, command):
    folder, expected = reference("sim_adaptive")
    rules = ("--set", f"known={folder / 'items.csv'}", "--set", "adaptive={se: 0.3, max_items: 30}")
    status, output, _ = command("fit", folder / "responses.csv", "--model", "3pl", *rules, "--scores", "scores.csv")
    assert status == 0
    assert f"adaptive test: {expected['check']['mean_length']:.1f} items on average" in output
    assert pd.read_csv("scores.csv")["test_length"].tolist() == [person["length"] for person in expected["persons"]]


def test_a_saved_fit_has_the_items_given_and_the_fit_of_each_row(tmp_path):
    data = pd.concat([DATA[:1], DATA[:1] * np.nan, DATA[1:]]).assign(id=list("abcde"))
    content = {"early": {"items": ["w", "x"], "count": 1}, "late": {"items": ["y", "z"], "count": 1}}
    fit = simstudy.fit(data, "2pl", known=ITEMS, adaptive={"max_items": 2, "content": content})
    fit.save(tmp_path / "fit")
    given, persons = (pd.read_csv(tmp_path / "fit" / f"{name}.csv") for name in ("administered", "person-fit"))
    assert given.query("position == 1")[["row", "item"]].to_numpy().tolist() == [[row, "x"] for row in (1, 3, 4, 5)]
    assert persons.dropna(subset="lz")["id"].tolist() == list("acde")
    assert simstudy.Study.read(tmp_path / "fit" / "study.yaml").cells
    assert {path.stem for path in (tmp_path / "fit" / "figures").iterdir()} == {"information", "reliability"}


def test_the_summary_says_which_items_were_known():
    data = simstudy.generate(model="2pl", N=300, J=8)
    table = data.parameters
    assert "6 of the 8 items are known; estimated: item7 and item8" in repr(
        simstudy.fit(data.responses, "2pl", known=table[:12])
    )
    assert "0 of the 8 items are known; known in part: item1" in repr(simstudy.fit(data.responses, "3pl", known=table))
    assert "7 of the 7 items are known; not in the data: item8" in repr(
        simstudy.fit(data.responses.iloc[:, :7], "2pl", known=table)
    )


def test_some_items_may_be_known_by_b_and_others_by_d():
    bound_model = bind(MODELS["2pl"](), (MODELS["2pl"]().item(),) * 3)
    rows = {"a": [(2.0,), (1.0,), ()], "b": [(0.5,), (), ()], "d": [(), (0.3,), ()]}
    assert_allclose(placed_values(bound_model, rows, "xyz"), [2, -1, 1, 0.3, np.nan, np.nan])


def test_a_slope_that_is_held_gets_no_verdict_on_its_key():
    design = {"each": [[1], [1], [-1], [2], [2], [-2]]}
    data = simstudy.generate(model="2pl", N=2000, J=6, design=design, a=1.5)
    fit = simstudy.fit(data.responses, "2pl", key=data.key, fix={"items": [1], "a": 1.5})
    assert fit.statistic("key_agreement") == 1
