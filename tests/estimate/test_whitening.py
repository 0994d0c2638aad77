"""The sampler's map has the Jacobian and the pullback that differences give, so its target is the exact posterior."""

import numpy as np
import pytest

import simstudy
from simstudy.estimate import grid_target, marginal
from simstudy.estimate.scale_bending import ScaleBending

STEP = 1e-5


class Prepared(BaseException):
    pass


def prepare(monkeypatch, data, model):
    def stop(prepared, *_):
        raise Prepared(prepared)

    monkeypatch.setattr(marginal, "sample_posterior", stop)
    with pytest.raises(Prepared) as stopped:
        simstudy.fit(data.responses, model, key=data.key)
    return stopped.value.args[0]


@pytest.fixture(params=["one matrix", "blocks"])
def target(request, monkeypatch):
    if request.param == "blocks":
        monkeypatch.setattr(grid_target, "MOST_IN_MATRIX", (0, 0))
    data = simstudy.generate(model="mrm-ld", N=100, J=9, item_type={"each": ["mtf", "select-n", "cms"]})
    prepared = prepare(monkeypatch, data, "mrm-ld")
    assert isinstance(prepared.whitening.bending, ScaleBending) == (request.param == "blocks")
    return prepared


def test_the_map_has_its_jacobian_and_its_pullback(target):
    whitening, parameters, rng = target.whitening, target.objective.parameters, np.random.default_rng(1)
    z, by_value = rng.standard_normal((11, whitening.size)), rng.standard_normal((11, parameters.size))
    _, log_jacobians, pullback = whitening(z)
    volumes, gradients, nudges = [], [], STEP * np.eye(whitening.size)
    for point, weights in zip(z, by_value, strict=True):
        above, below = whitening(point + nudges), whitening(point - nudges)
        slopes = (above[0] - below[0]) / (2 * STEP)
        volumes.append(np.linalg.slogdet(slopes @ slopes.T)[1] / 2)
        gradients.append(slopes @ weights + (above[1] - below[1]) / (2 * STEP))
    assert np.ptp(log_jacobians - volumes) < 1e-5 < np.ptp(log_jacobians)
    assert pullback(by_value) == pytest.approx(np.array(gradients), abs=1e-5)


def test_the_map_suits_options_that_nearly_all_of_many_persons_select(monkeypatch):
    """Their curvature is tiny beside the rounding of sums over so many persons in single precision."""
    data = simstudy.generate(model="mrm", N=100_000, J=4, d={"dist": "normal", "mean": 0, "sd": 6})
    prepared = prepare(monkeypatch, data, "mrm")
    nudges = 0.3 * np.eye(prepared.whitening.size)
    curvature = np.hstack([prepared.target(-some.T)[1] - prepared.target(some.T)[1] for some in np.split(nudges, 5)])
    assert np.linalg.eigvalsh(curvature / 0.6) == pytest.approx(1, abs=0.3)
