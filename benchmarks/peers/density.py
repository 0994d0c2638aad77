"""Python mirt with an estimated density."""

import mirt
import numpy as np
from report import read_table, report


def report_density(new_density):
    responses = read_table("data")

    def fit():
        density = new_density()
        estimator = mirt.EMEstimator(latent_density=density, compute_standard_errors=False)
        return estimator.fit(mirt.TwoParameterLogistic(responses.shape[1]), responses), density, estimator._quadrature

    def values(fitted):
        result, density, quadrature = fitted
        slopes, difficulties = (result.model.parameters[name] for name in ("discrimination", "difficulty"))
        weights = np.exp(density.log_quadrature_mass(quadrature.nodes, quadrature.weights))
        return np.r_[np.column_stack([slopes, -slopes * difficulties]).ravel(), quadrature.nodes.ravel(), weights]

    report("Python mirt", fit, values)
