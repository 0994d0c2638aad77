"""Whether intervals and tests keep their nominal rates, and MCMO fits find the peak, over many replications."""

import tempfile
from argparse import Namespace
from itertools import product

import numpy as np

import simstudy
from benchmarks.tools import HERE, markdown
from simstudy.estimate.mml import fit_mml
from simstudy.estimate.objective import Objective

TESTS_OF_FIT = {
    "replications": 1000,
    "conditions": {"model": "grm", "N": 1000, "J": 20, "options": 4, "traits": [1, 2]},
    "fit": {"model": "grm", "traits": 1},
    "metrics": [{"metric": "rejection_rate", "test": "m2star"}],
}
OMISSION_CELLS = list(product((500, 1000, 2000), (20, 40, 80), (-2.10, -0.99, -0.22)))
STARTS_A_CELL = 10


def measure(arguments: Namespace) -> str:
    rows = []
    for row in _summary(HERE / "coverage.yaml").query("parameter != 'theta'").itertuples():
        what = f"coverage of 95% intervals for `{row.parameter}`" if row.metric == "coverage" else "converged"
        rows.append([f"MRM-LD by `bayes`: {what}", *_rate(row)])
    for row in _summary(TESTS_OF_FIT).itertuples():
        rows.append([f"M2* rejects a one-trait GRM, with {row.traits} true trait{'s' * (row.traits > 1)}", *_rate(row)])
    gaps = np.array([_gap(*cell, number + 1) for cell in OMISSION_CELLS for number in range(STARTS_A_CELL)])
    share = np.mean(gaps <= 0.1)
    what = "MCMO ends at most 0.1 below the log posterior of a fit started at the truth"
    rows.append([what, f"{share:.1%} ({np.sqrt(share * (1 - share) / len(gaps)):.1%})", len(gaps)])
    return markdown(["measure", "rate (Monte Carlo error)", "replications"], rows)


def _summary(spec):
    with tempfile.TemporaryDirectory() as folder:
        return simstudy.run(spec, folder, workers=1, quiet=True).summary


def _rate(row) -> list:
    return [f"{row.value:.1%} ({row.mcse:.1%})", row.n_used]


def _gap(persons: int, items: int, intercept: float, replication: int) -> float:
    data = simstudy.generate(
        model="mcmo", N=persons, J=items, c0={"dist": "normal", "mean": intercept}, replication=replication
    )
    fit = simstudy.fit(data.responses, "mcmo", key=data.key, se=False)
    form, options = fit.result.estimates.form, fit.settings.estimation
    with np.errstate(all="ignore"):
        other = fit_mml(form, fit.data.responses, options, data.parameters["true"].to_numpy())
    prior = Objective(form, fit.data.responses, options.priors).prior
    ours, theirs = (
        own.log_likelihood + prior.add_to(np.zeros(form.size), own.estimates.values) for own in (fit.result, other)
    )
    return theirs - ours
