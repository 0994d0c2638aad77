"""Groups and covariates in a user's file, from the reading to the saved study."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from typer.testing import CliRunner

import simstudy
from simstudy import InputError
from simstudy.api.reading import read_data
from simstudy.cli import app
from simstudy.fields import Field
from simstudy.spec.fits import parse_fit
from simstudy.spec.study import Study

GROUPS = {
    "old": {"items": ["1-7"]},
    "new": {"items": ["2-8"], "theta": {"dist": "normal", "mean": 0.6}, "shift": {"items": [7], "d": 1}},
}


@pytest.fixture(scope="module")
def frame():
    drawn = simstudy.generate(model="2pl", N=900, J=8, groups=GROUPS, covariates={"age": {}}).responses
    return drawn.sample(frac=1, random_state=1, ignore_index=True)


@pytest.fixture(scope="module")
def fitted(frame):
    return simstudy.fit(frame, "2pl", group="group", reference="OLD", anchors="item2-item5")


def read(frame, **settings):
    return read_data(frame, None, parse_fit(Field.of({"model": "2pl"})), Field.of(settings, "fit").named())


def test_groups_come_in_sorted_order_unless_the_reference_is_named(frame):
    numbered = frame.assign(group=frame["group"].map({"old": 10, "new": 9}))
    assert read(frame, group="group").persons().group_names == ("new", "old")
    assert read(numbered, group=1).persons().group_names == ("9", "10")
    data = read(numbered, group="group", reference=10.0).persons()
    assert (np.array(data.group_names)[data.groups] == numbered["group"].astype(str)).all()
    assert data.group_names == ("10", "9")


def test_covariates_are_numbers_or_texts(frame):
    school = np.resize(["west", "east", "north"], len(frame))
    reading = read(frame.assign(school=school), covariates="age, school")
    assert reading.persons().covariate_names == ("age", "school=north", "school=west")
    assert_allclose(reading.persons().covariates, np.c_[frame["age"], school == "north", school == "west"])
    assert "each school is compared with east" in repr(reading)


def test_long_files_and_tables_of_patterns_give_the_same_fit(frame):
    wide = frame.drop(columns="age")
    long = wide.rename_axis("person").reset_index().melt(["person", "group"], var_name="item", value_name="response")
    patterns = wide.value_counts(dropna=False).reset_index()
    fits = [simstudy.fit(data, "2pl", group="group", se=False) for data in (wide, long)]
    fits.append(simstudy.fit(patterns, "2pl", group="group", counts="count", se=False))
    assert_allclose([fit.log_likelihood for fit in fits], fits[0].log_likelihood, atol=1e-4)
    long.loc[0, "group"] = "third"
    with pytest.raises(InputError, match="not the group that another row gives this person"):
        read(long, group="group")


@pytest.mark.parametrize(
    ("changes", "settings", "message"),
    [
        ({"group": None}, {}, "row 4, column group: an empty cell is no group"),
        ({"group": "Old"}, {}, "has both Old and old"),
        ({"group": "third"} | {f"item{n}": None for n in range(1, 9)}, {}, "nobody in group third has a response"),
        ({"group": "old."}, {}, "has both old and old."),
        ({"group": "odl"}, {}, "group odl has only one person"),
        ({"age": "12,500"}, {"covariates": "age"}, "may mark decimals or thousands"),
        ({"age": "1,250.50"}, {"covariates": "age"}, "1,250.50 has a mark for the thousands"),
        ({"age": None}, {"covariates": "age"}, "row 4, column age: an empty cell is no value"),
        ({"age": -99}, {"covariates": "age", "missing": -99}, "-99 is no value"),
        ({"age": "ten"}, {"covariates": "age"}, "ten is not a number like the others"),
        ({}, {"reference": "young"}, "but the groups in group are new and old"),
        ({}, {"group": "age"}, "900 values. A fit takes 100 groups"),
        ({}, {"items": "1-5"}, "includes group"),
        ({}, {"anchors": "item1"}, "no anchor links it"),
        ({}, {"anchors": "item9"}, "which is no item"),
        ({}, {"anchors": "item3", "differ": {"d": "item3"}}, "item 3 is an anchor"),
        ({}, {"anchors": "item3", "groups": "ignore"}, "anchors does not apply with groups: ignore"),
        ({}, {"anchors": "item3", "group": None}, "anchors needs two or more groups"),
        ({}, {"items": ["item1", "item8"]}, "shares no item with another group"),
    ],
)
def test_what_cannot_be_read_or_fitted_is_refused(frame, changes, settings, message):
    changed = frame.astype(object)
    for column, value in changes.items():
        changed.loc[3, column] = value
    with pytest.raises(InputError, match=message):
        simstudy.fit(changed, "2pl", **{"group": "group"} | settings)


def test_tables_have_each_groups_form_and_traits(fitted):
    table = fitted.parameters.set_index(["group", "item", "parameter"]).sort_index()["estimate"]
    assert fitted.n_parameters == 2 * (8 + 2) + 2
    assert table["old", "item3", "d"] == table["new", "item3", "d"]
    assert table["new", "item7", "d"] - table["old", "item7", "d"] == pytest.approx(1, abs=0.5)
    assert ("new", "item1", "a") not in table.index
    assert ("old", "item8", "a") not in table.index
    information = fitted.information([0.0]).loc["new"]
    assert information["test"].item() == pytest.approx(information.loc[:, "item2":"item8"].sum(axis=1).item())
    printed = repr(fitted).partition("DIF by")[0]
    assert "by group: old (450) and new (450)" in printed
    assert "group new: 450 persons, theta_mean 0." in printed
    assert [line.split()[1] for line in printed.splitlines() if line.startswith(("item5", "item7"))] == [
        "(all)",
        "old",
        "new",
    ]


def test_a_row_with_no_response_gets_its_groups_mean(frame):
    extended = pd.concat([frame, pd.DataFrame({"group": ["old", None]})], ignore_index=True)
    fit = simstudy.fit(extended, "2pl", group="group", se=False)
    mean = fit.parameters.query("group == 'old' and parameter == 'theta_mean'")["estimate"].item()
    assert_allclose(fit.score_table["theta"][-2:], [mean, np.nan])
    assert fit.score_table["group"][:-1].tolist() == extended["group"][:-1].tolist()


def test_ignoring_the_groups_is_the_fit_without_them(frame):
    ignoring, without = simstudy.fit(frame, "2pl", group="group", groups="ignore"), simstudy.fit(frame, "2pl")
    pd.testing.assert_frame_equal(ignoring.parameters, without.parameters)
    assert ignoring.statistic("srmsr") == without.statistic("srmsr")


def test_curves_are_drawn_for_each_group_that_has_the_item(fitted):
    first, seventh = simstudy.figure(fitted, "curves", items=[1, 7]).axes[:2]
    assert (len(first.lines), len(seventh.lines)) == (1, 2)
    assert (seventh.lines[1].get_ydata() != seventh.lines[0].get_ydata()).all()


@pytest.mark.parametrize(
    ("conditions", "settings"),
    [
        ({"model": "2pl"}, {"anchors": "2-5"}),
        ({"model": "3pl"}, {"fix": {"g": 0.2}, "differ": {"d": [7]}, "theta_variance": "equal"}),
        ({"model": "grm", "traits": 2}, {"anchors": "2-6", "traits": 2}),
        ({"model": "b-mirt"}, {}),
        ({"model": "2pl", "structure": "testlet", "testlets": 2}, {"structure": "testlet", "testlets": 2}),
        ({"model": "pcm"}, {"anchors": "2-5"}),
    ],
    ids=str,
)
def test_the_saved_study_has_the_fit_as_its_truth(conditions, settings, tmp_path, monkeypatch):
    monkeypatch.setattr("simstudy.api.fit_figures.save_fit_figures", lambda *_: None)
    data = simstudy.generate(N=2000, J=8, groups=GROUPS, **conditions)
    fit = simstudy.fit(data.responses, conditions["model"], key=data.key, group="group", se=False, **settings)
    fit.save(tmp_path / "out")
    cell = Study.read(tmp_path / "out" / "study.yaml").cells[0]
    sample, estimates = cell.condition.draw(1), fit.result.estimates
    rows, items = estimates.parameters.by_group(estimates.values), estimates.bound_model.trait_span.start
    assert_allclose(sample.group_values[:, :items], rows[:, :items], atol=1e-9)
    for population, row in zip(cell.condition.populations, rows, strict=True):
        assert_allclose(np.vstack(population), np.vstack(estimates.bound_model.moments(row)), atol=1e-9)
    assert (sample.data.group_names, sample.data.forms) == (fit.data.group_names, fit.data.forms)
    assert cell.fits[0].fit.table(sample.data.outline).count == fit.n_parameters


@pytest.mark.parametrize(("model", "shared", "anchors"), [("1pl", "a", None), ("rsm", "tau", "3-5")])
def test_the_saved_study_of_separate_calibrations_has_the_reference_groups_shared_values(
    model, shared, anchors, tmp_path, monkeypatch
):
    monkeypatch.setattr("simstudy.api.fit_figures.save_fit_figures", lambda *_: None)
    data = simstudy.generate(model=model, N=1000, J=8, groups={"a": {"items": "1-6"}, "b": {"items": "3-8"}})
    fit = simstudy.fit(data.responses, model, group="group", groups="separate", anchors=anchors, se=False)
    fit.save(tmp_path / "out")
    sample = Study.read(tmp_path / "out" / "study.yaml").cells[0].condition.draw(1)
    of_first_item = fit.parameters.query("group == 'a' and item == 'item1' and parameter == @shared")["estimate"]
    true = sample.group_values[:, sample.bound_model.labels.name == shared]
    assert_allclose(true, np.tile(of_first_item, (2, 8)))


def test_the_commands_write_and_read_groups(tmp_path):
    data, runner = str(tmp_path / "data.csv"), CliRunner()
    settings = ["--set", "groups={a: {}, b: {items: [2-6]}}", "--set", "covariates={x: {}}"]
    assert (
        runner.invoke(app, ["generate", "--model", "2pl", "-N", "400", "-J", "6", *settings, "--out", data]).exit_code
        == 0
    )
    report = json.loads(runner.invoke(app, ["fit", data, "--model", "2pl", "--set", "group=group", "--json"]).stdout)
    assert report["groups"] == report["reading"]["groups"] == {"a": 200, "b": 200}
    assert [report["parameters"][-1][key] for key in ("group", "item", "parameter")] == ["b", None, "theta_variance"]
