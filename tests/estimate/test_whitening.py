"""The sampler's map has the Jacobian and the pullback that differences give, so its target is the exact posterior."""

import numpy as np
import pytest

import simstudy
from simstudy.estimate import grid_target, marginal
from simstudy.estimate.scale_bending import ScaleBending

STEP = 1e-5


class Prepared(BaseException):
    pass


@pytest.fixture(params=["one matrix", "blocks"])
def target(request, monkeypatch):
    def stop(prepared, *_):
        raise Prepared(prepared)

    monkeypatch.setattr(marginal, "sample_posterior", stop)
    if request.param == "blocks":
        monkeypatch.setattr(grid_target, "MOST_IN_MATRIX", (0, 0))
    data = simstudy.generate(model="mrm-ld", N=100, J=9, item_type={"each": ["mtf", "select-n", "cms"]})
    with pytest.raises(Prepared) as stopped:
        simstudy.fit(data.responses, "mrm-ld", key=data.key)
    prepared = stopped.value.args[0]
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
