"""The pass that serves several chains at once agrees with the likelihood that marginal ML maximises."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import simstudy
from simstudy.estimate import grid_target, on_grid
from simstudy.estimate.batches import Together, WithLinearTerms
from simstudy.estimate.integration import integrate_accurately

CASES = {
    "grm": ({"model": "grm"}, Together),
    "nrm with many persons": ({"model": "nrm", "N": 4500}, Together),
    "persons who answer alike": ({"model": "2pl", "N": 3000, "J": 4}, Together),
    "selections alike": ({"model": "mrm-ld", "options": 3, "N": 3000, "J": 3}, WithLinearTerms),
    "two traits": ({"model": "2pl", "traits": 2}, Together),
    "groups": ({"model": "3pl", "groups": {"first": {}, "second": {}}}, Together),
    "mrm": ({"model": "mrm", "item_type": "cms"}, WithLinearTerms),
    "mrm-ld": ({"model": "mrm-ld", "item_type": {"each": ["mtf", "select-n", "cms"]}}, WithLinearTerms),
    "many options": ({"model": "mrm-ld", "options": 9}, WithLinearTerms),
}


class Prepared(BaseException):
    pass


def batches_of(monkeypatch, model, **conditions):
    """Return the batches and the mode of a fit to data with missing responses."""

    def stop(*arguments):
        raise Prepared(*arguments)

    monkeypatch.setattr(on_grid, "GridTarget", stop)
    data = simstudy.generate(**{"model": model, "N": 300, "J": 9, "omission_rate": 0.2} | conditions)
    settings = {"group": "group"} if "groups" in conditions else {"traits": conditions.get("traits")}
    settings = {name: value for name, value in settings.items() if value}
    with pytest.raises(Prepared) as stopped:
        simstudy.fit(data.responses, model, key=data.key, method="bayes", **settings)
    return stopped.value.args


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("count", [3, 8])
def test_a_batch_gives_what_its_rows_give_alone(monkeypatch, name, count):
    conditions, kind = CASES[name]
    batches, mode = batches_of(monkeypatch, **conditions)
    likelihood = batches.likelihood
    assert {type(group) for group in batches._groups} == {kind}
    points = mode * np.random.default_rng(1).uniform(0.8, 1.2, (count, len(mode)))
    values = np.array([likelihood.parameters.values(likelihood.clip(free)) for free in points])
    gradients = np.zeros(values.shape)
    expected = [
        sum(each.log_likelihood for each in likelihood.expect(*row)) for row in zip(values, gradients, strict=True)
    ]
    for batches.dtype, tolerance in ((np.float64, 1e-5), (np.float32, 0.01)):
        found = batches.expect(values)
        assert_allclose(found[0], expected, rtol=0, atol=tolerance)
        assert_allclose(found[1], gradients, rtol=1e-4, atol=tolerance)
    moments = sum(likelihood.posterior_moments(row, likelihood.grid)[1] for row in values)
    assert_allclose(batches.summed_moments(values), moments[:, :-1], atol=1e-3)


@pytest.mark.parametrize("model", ["mrm", "mrm-ld"])
@pytest.mark.parametrize("item_type", ["mtf", "cms", "select-n"])
def test_single_precision_holds_for_steep_items_and_strong_dependence(monkeypatch, model, item_type):
    """Some items' weights of patterns then lie beyond its range."""
    batches, mode = batches_of(monkeypatch, model, item_type=item_type, options=7)
    parameters, rng = batches.likelihood.parameters, np.random.default_rng(2)
    factors = np.geomspace(1, 15, 9)[parameters.labels.item]
    values = parameters.values(mode) * factors * rng.uniform(0.5, 1, (8, 1))
    values = np.where(parameters.labels.name == "a_star", np.minimum(values, 5), values)
    with np.errstate(all="ignore"):  # As in a fit.
        single = batches.expect(values)
    batches.dtype = np.float64
    for found, expected in zip(single, batches.expect(values), strict=True):
        assert_allclose(found, expected, rtol=1e-4, atol=0.01, equal_nan=False)


@pytest.mark.parametrize(
    ("model", "conditions"), [("3pl", {"J": 60}), ("mrm", {"J": 15, "item_type": {"each": ["mtf", "cms", "select-n"]}})]
)
def test_a_long_test_has_the_same_posterior_by_blocks_as_by_one_matrix(monkeypatch, model, conditions):
    """With 100 persons, the bulk lies several SDs from the mode, so the blocks are found more than once."""
    data, moves = simstudy.generate(model=model, N=100, omission_rate=0.1, **conditions), []
    whole = simstudy.fit(data.responses, model, key=data.key, method="bayes", ess=400).parameters
    monkeypatch.setattr(grid_target, "MOST_IN_MATRIX", (0, 0))
    monkeypatch.setattr(grid_target, "integrate_accurately", lambda *moved: moves.append(integrate_accurately(*moved)))
    by_blocks = simstudy.fit(data.responses, model, key=data.key, method="bayes", ess=400).parameters
    sampled = whole["parameter"] != "b"
    assert moves
    assert ((by_blocks["estimate"] - whole["estimate"]) / whole["se"])[sampled].abs().max() < 0.2
    assert (by_blocks["se"] / whole["se"])[sampled].mean() == pytest.approx(1, abs=0.02)


def test_the_map_of_a_long_test_does_not_run_away_along_a_flat_axis(monkeypatch):
    def stop_after_the_map(self, target):
        raise StopIteration(self._likelihood.grid.points)

    monkeypatch.setattr("simstudy.estimate.grid_target.GridTarget._coarsen", stop_after_the_map)
    data = simstudy.generate(model="mrm-ld", N=1000, J=100)
    with pytest.raises(StopIteration) as stopped:
        simstudy.fit(data.responses, "mrm-ld", key=data.key)
    assert stopped.value.value[0] < 300
