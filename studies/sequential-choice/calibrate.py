"""Write the stand-in items of this folder's studies.

Deng and Bolt (2016) print the first step of the two-trait SRM-MC in their Table 8, but not the second. Here the key
gets the slope KEY_SLOPE and the other options 0, and the intercepts of the key and of option A are solved so that each
item has Table 8's shares of right answers and of A. The key in table-8.csv is deduced from the paper's Table 6.

The other five models get the values at which they come closest to that one: their fit to a large sample from it.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import least_squares
from scipy.special import expit, ndtr, roots_hermitenorm, softmax

import simstudy

ITEMS = Path(__file__).parent / "items"
OPTIONS = "ABCDE"
KEY_SLOPE = 0.72
"""Gives total scores the paper's SD of 3.69."""
CORRELATION = 0.233
"""The paper prints -0.233, but its Table 7 implies a positive value."""
LARGE_SAMPLE = 50_000
NORMAL = {"dist": "normal"}
TWO_STEP_PRIORS = {"a": {"dist": "lognormal"}, "d": NORMAL, "lambda": NORMAL, "zeta": NORMAL}
OTHER_MODELS = {
    "srm-mc": {"priors": TWO_STEP_PRIORS},
    "nrm": {"constraint": "sum-zero"},
    "nlm": {},
    "nrm-2d": {},
    "nlm-2d": {},
}
"""The paper's priors keep the weakly identified first step of the one-trait SRM-MC finite."""


def second_step(item):
    """Return the centred slopes and intercepts that give one row of Table 8 its shares."""
    nodes, weights = roots_hermitenorm(41)
    weights = weights / weights.sum()
    eta = CORRELATION * nodes[:, None] + np.sqrt(1 - CORRELATION**2) * nodes
    passing = expit(item.a * eta + item.d) @ weights
    key = OPTIONS.index(item.key)
    slopes = KEY_SLOPE * np.eye(len(OPTIONS))[key]
    targets = {0: item.percent_A / 100, key: ndtr(item.probit_correct)}
    solved = np.eye(len(OPTIONS))[list(targets)]

    def gaps(free):
        shares = (weights * passing) @ softmax(nodes[:, None] * slopes + free @ solved, axis=1)
        shares[0] += 1 - weights @ passing
        return solved @ shares - list(targets.values())

    intercepts = least_squares(gaps, np.zeros(len(targets)), gtol=1e-14).x @ solved
    return slopes - slopes.mean(), intercepts - intercepts.mean()


def save(values, model):
    """Write a row for each item, with a column for each parameter and option."""
    columns = {}
    for name, rows in values.items():
        rows = np.array(rows).reshape(len(rows), -1)
        name = "pull" if name == "lambda2" else name  # lambda2 also names the second option's lambda.
        columns |= {f"{name}{n}" if rows.shape[1] > 1 else name: own for n, own in enumerate(rows.T, 1)}
    pd.DataFrame(columns).round(3).rename(lambda row: row + 1).to_csv(ITEMS / f"{model}.csv", index_label="item")


def main():
    table = pd.read_csv(ITEMS / "table-8.csv")
    slopes, intercepts = zip(*map(second_step, table.itertuples()), strict=True)
    values = {"a": table["a"], "d": table["d"], "lambda": slopes, "zeta": intercepts}
    save(values, "srm-mc-2d")
    stated = {name: {"file": str(ITEMS / "srm-mc-2d.csv")} for name in values}
    key = {"file": str(ITEMS / "table-8.csv")}
    data = simstudy.generate(model="srm-mc-2d", N=LARGE_SAMPLE, key=key, correlation=CORRELATION, **stated)
    for model, settings in OTHER_MODELS.items():
        fit = simstudy.fit(data.responses, model, key=data.key, se=False, **settings)
        estimates = {name: own["estimate"].to_numpy() for name, own in fit.parameters.groupby("parameter", sort=False)}
        print(model, fit.status, "correlation", *estimates.pop("correlation", ["fixed"]))
        save({name: own.reshape(len(table), -1) for name, own in estimates.items()}, model)


if __name__ == "__main__":
    main()
