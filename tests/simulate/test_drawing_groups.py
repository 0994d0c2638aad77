"""Groups and covariates, from a spec's words to the data."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import simstudy
from simstudy import InputError
from simstudy.api.generating import read_condition
from simstudy.arrays import MISSING
from simstudy.model.bound import by_name
from simstudy.spec.study import Study

LOWER = {"dist": "normal", "mean": -0.5, "sd": 1.2}


def condition(focal=None, **conditions):
    return read_condition({"model": "2pl", "N": 100, "J": 6, "groups": {"r": {}, "f": focal or {}}} | conditions, 1)


def truths(sample):
    bound_model = sample.bound_model
    return [
        by_name(bound_model.labels, row, 6) | by_name(bound_model.derived_labels, bound_model.derive(row), 6)
        for row in sample.group_values
    ]


@pytest.mark.parametrize(
    ("total", "groups", "sizes"),
    [
        (100, [{}, {}, {}], [33, 34, 33]),
        (100, [{}, {"share": 0.4}, {}], [30, 40, 30]),
        (100, [{}, {"N": 10}], [90, 10]),
        (999, [{"share": 0.333}] * 3, [333] * 3),
        (None, [{"N": 7}, {"N": 10}], [7, 10]),
    ],
)
def test_sizes_follow_shares_and_counts(total, groups, sizes):
    data = condition(N=total, groups=dict(zip("xyz", groups, strict=False))).draw(1).data
    assert np.bincount(data.groups).tolist() == sizes


def test_each_group_has_its_own_traits_form_and_violations():
    focal = {"theta": LOWER, "items": ["3-6"], "omission_rate": 0.3}
    sample = condition(focal, N=40_000).draw(1)
    first, second = (sample.data.of_group(group).responses == MISSING for group in (0, 1))
    theta = sample.theta.reshape(2, -1)
    assert_allclose([theta.mean(axis=1), theta.std(axis=1)], [[0, -0.5], [1, 1.2]], atol=0.03)
    assert abs(np.corrcoef(theta)[0, 1]) < 0.03
    assert not first.any()
    assert_allclose(second.mean(axis=0), [1, 1, 0.3, 0.3, 0.3, 0.3], atol=0.015)


def test_responses_follow_the_groups_own_parameters():
    sample = condition({"shift": {"items": [1], "b": 1}}, N=40_000, a=1.5, b=0).draw(1)
    theta, right = sample.theta.reshape(2, -1), sample.data.responses[:, 0].reshape(2, -1)
    assert_allclose(right.mean(axis=1), (1 / (1 + np.exp(-1.5 * (theta - [[0], [1]])))).mean(axis=1), atol=0.01)


@pytest.mark.parametrize("model", ["2pl", "grm", "gpcm", "rasch", "pcm"])
def test_a_shift_of_b_moves_only_the_chosen_difficulties(model):
    sample = condition({"shift": {"items": ["5-6"], "b": 0.4}}, model=model).draw(1)
    first, second = truths(sample)
    assert_allclose(
        (second["b"] - first["b"]).T, np.broadcast_to([0, 0, 0, 0, 0.4, 0.4], first["b"].T.shape), atol=1e-9
    )
    assert_array_equal(first["a"], second["a"])
    assert sample.differing_items.tolist() == [False] * 4 + [True] * 2


@pytest.mark.parametrize("stays", ["b", "d"])
def test_a_change_of_slope_keeps_the_parameter_that_the_spec_gives(stays):
    first, second = truths(condition({"multiply": {"a": 0.5}}, **{stays: {"dist": "normal"}}).draw(1))
    assert_allclose(second["a"], first["a"] / 2)
    assert_allclose(second[stays], first[stays])


def test_values_are_replaced_for_all_items_or_for_some():
    focal = {"g": 0.1, "replace": {"items": [2, 4], "a": {"each": [2, 3]}}, "shift": {"items": [4], "a": 1}}
    first, second = truths(condition(focal, model="3pl", a=1).draw(1))
    assert_allclose([second["a"], second["g"], second["d"]], [[1, 2, 1, 4, 1, 1], [0.1] * 6, first["d"]])


def test_a_group_reaches_its_own_rate_of_modelled_omissions():
    data = condition({"omission_rate": 0.3}, model="b-mirt", omission_rate=0.1, N=2000, J=200).draw(1).data
    assert_allclose([(data.of_group(group).responses == 0).mean() for group in (0, 1)], [0.1, 0.3], atol=0.03)


def test_items_outside_a_form_are_not_scored_as_omitted():
    drawn = condition({"items": ["3-6"]})
    sample = drawn.draw(1)
    fit = Study.read(
        {"conditions": {"model": "2pl", "N": 9, "J": 6}, "fit": [{"model": "2pl", "scoring": "omit-as-incorrect"}]}
    )
    scored = drawn.scored(sample, fit.cells[0].fits[0].fit.coding(sample.data.items))
    assert scored.forms == drawn.forms == ((True,) * 6, (False, False, True, True, True, True))


def test_names_and_a_shift_of_nothing_change_no_data():
    renamed = condition(groups={"men": {}, "women": {"share": 0.5, "shift": {"b": 0}}})
    assert renamed.draw(1).checksum == condition().draw(1).checksum != condition({"theta": LOWER}).draw(1).checksum


def test_covariates_have_their_effects_and_the_population_its_moments():
    covariates = {"age": {"dist": "uniform", "low": 0, "high": 3, "effect": 0.4}, "ses": {"effect": -0.3}}
    focal = {"covariates": {"ses": {"dist": "normal", "mean": -1}}}
    drawn = condition(focal, N=60_000, J=2, covariates=covariates, covariate_correlation=0.5)
    sample = drawn.draw(1)
    design = np.column_stack([np.ones(60_000), sample.data.covariates])
    assert_allclose(np.linalg.lstsq(design, sample.theta[:, 0])[0], [0, 0.4, -0.3], atol=0.02)
    for theta, moments in zip(
        [*sample.theta.reshape(2, -1), sample.theta], [*drawn.populations, drawn.pooled_population], strict=True
    ):
        assert_allclose([[theta.mean()], [theta.std()]], moments[:2], atol=0.015)


def test_generate_gives_the_group_the_covariates_and_each_groups_truth():
    groups = {"r": {}, "f": {"items": [2, 3], "shift": {"items": [3], "d": 1}}}
    covariates = {"sex": {"dist": "bernoulli", "p": 0.5}}
    data = simstudy.generate(model="2pl", N=4, J=3, a=1, d=0, groups=groups, covariates=covariates)
    assert list(data.responses) == ["group", "sex", "item1", "item2", "item3"]
    assert data.responses["group"].tolist() == ["r", "r", "f", "f"]
    intercepts = data.parameters.query("parameter == 'd'")
    assert intercepts[["group", "true"]].to_numpy().tolist() == [["r", 0]] * 3 + [["f", 0], ["f", 1]]


def test_by_alone_gives_the_level_and_fixed_items_are_the_same_at_every_level():
    groups = {"r": {}, "f": {"shift": {"items": [1], "d": {"by": "dif"}}}}
    conditions = {"model": "2pl", "N": 50, "J": 6, "dif": [0, 0.3], "groups": groups}
    cells = Study.read({"truth": "fixed", "conditions": conditions}).cells
    none, some = (cell.condition.draw(number).group_values for number, cell in enumerate(cells, 1))
    assert_allclose((some - none)[:, :3], [[0, 0, 0], [0, 0.3, 0]])


@pytest.mark.parametrize(
    ("focal", "conditions", "message"),
    [
        ({"share": 0.001}, {}, "groups.f is an empty group"),
        ({"N": 200}, {}, "200 persons together, but N is 100"),
        ({"N": 20, "share": 0.2}, {}, "same thing as N"),
        ({"J": 3}, {}, "does not apply to a group"),
        ({"shift": {"items": [7], "b": 1}}, {}, "numbered from 1 to 6"),
        ({"shift": {"items": [1]}}, {}, "names no parameter"),
        ({"shift": {"g": 0.1}}, {}, "is not a setting here"),
        ({"shift": {"b": 1, "d": 1}}, {}, "same thing as d"),
        ({"shift": {"g": 1}}, {"model": "3pl"}, "must lie between 0 and 1"),
        ({"shift": {"items": [1], "a": 1}}, {"model": "1pl"}, "has one for all"),
        ({"shift": {"a": 1}}, {"model": "rasch"}, "is not a setting here"),
        ({"shift": {"d": 1}}, {"model": "nrm"}, "changes no curve"),
        ({"covariates": {"x": {}}}, {}, "needs covariates under conditions"),
        ({}, {"groups": {"r": {"items": [1]}, "f": {"items": [2]}}}, "gives item 3 to nobody"),
        ({}, {"covariates": {"x": {"effect": [1, 2]}}}, "one for each trait"),
        ({}, {"covariates": {"x": {}, "y": {"mix": [0, 1]}}, "covariate_correlation": 0.3}, "continuous"),
    ],
)
def test_impossible_groups_are_refused(focal, conditions, message):
    with pytest.raises(InputError, match=message):
        condition(focal, **conditions)
