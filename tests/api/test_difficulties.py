import numpy as np
from numpy.testing import assert_allclose

import simstudy


def test_a_fit_gives_difficulties_with_errors_by_the_delta_method():
    fit = simstudy.fit(simstudy.generate(model="2pl", N=800, J=5).responses, "2pl")
    a, d = fit.parameters["estimate"].to_numpy().reshape(5, 2).T
    covariance = fit.result.estimates.covariance
    slopes = np.column_stack([d / a**2, -1 / a])
    variances = [row @ covariance[2 * j : 2 * j + 2, 2 * j : 2 * j + 2] @ row for j, row in enumerate(slopes)]
    assert set(fit.derived["parameter"]) == {"b"} and "b" not in set(fit.parameters["parameter"])
    assert_allclose(fit.derived[["estimate", "se"]].T, [-d / a, np.sqrt(variances)], rtol=1e-4)
    assert f"{-d[0] / a[0]:.3f} ({variances[0] ** 0.5:.3f})" in str(fit)
