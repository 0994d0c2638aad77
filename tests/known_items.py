"""Tests with given item parameters, as a bound model, its values and the responses."""

import numpy as np

from simstudy.api.generating import read_condition


def drawn(**conditions):
    sample = read_condition(conditions, seed=1).draw(1)
    return sample.bound_model, sample.values, sample.data.responses


def reference_case(reference, case, model):
    folder, expected = reference(case)
    table, responses = (
        np.loadtxt(folder / f"{name}.csv", delimiter=",", skiprows=1) for name in ("items", "responses")
    )
    options = {"options": table.shape[1] - 1} if model == "grm" else {}
    bound_model = drawn(model=model, N=1, J=len(table), **options)[0]
    values = table[:, 1 : 1 + bound_model.size // len(table)].ravel()
    return bound_model, values, responses.astype(np.int32), expected


def slow_derivatives(bound_model, values, theta, step=1e-3):
    """Return each item's P, P' and P'', shaped (categories, points)."""
    tables = (bound_model.item_tables(values, theta[None] + shift) for shift in (-step, 0, step))
    return [
        (at, (above - below) / (2 * step), (above - 2 * at + below) / step**2)
        for below, at, above in zip(*tables, strict=True)
    ]
