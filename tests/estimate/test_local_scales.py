import pytest
from numpy.testing import assert_allclose

import simstudy
from simstudy.estimate import local_scales


@pytest.mark.parametrize("model", ["2pl", "rasch", {"each": ["2pl", "grm"]}], ids=str)
def test_a_chain_of_booklets_reaches_the_same_peak_in_fewer_iterations(model, monkeypatch):
    responses, fits = simstudy.generate(model=model, N=4000, J=200, booklets=10, omission_rate=0.05).responses, []
    for fewest in (10**9, 0):
        monkeypatch.setattr(local_scales, "FEWEST_RESPONSES", fewest)
        fits.append(simstudy.fit(responses, model, se=False))
    plain, guided = fits
    assert guided.iterations <= 0.7 * plain.iterations
    assert guided.log_likelihood == pytest.approx(plain.log_likelihood, abs=1e-3)
    assert_allclose(guided.estimates.values, plain.estimates.values, atol=1e-3)
