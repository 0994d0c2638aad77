"""Reduce a fit and its truth to all the tables of a record."""

import numpy as np

from simstudy.arrays import Floats
from simstudy.data import Dataset
from simstudy.diagnose.catalogue import Diagnosis
from simstudy.estimate.result import Result
from simstudy.model.scoring import Coding
from simstudy.plugins.code import Call
from simstudy.plugins.estimator import Reported
from simstudy.runs.replicate.align import Truth
from simstudy.runs.replicate.own import own_metrics
from simstudy.runs.replicate.record import Columns
from simstudy.runs.replicate.statistics import Statistician
from simstudy.runs.replicate.tables import estimates_table, join_rows, person_tables
from simstudy.spec.fits import Fit


def record_tables(
    result: Result,
    fit: Fit,
    needs: list[str],
    metrics: dict[str, Call],
    truth: Truth,
    coding: Coding,
    data: Dataset,
    others: Columns,
) -> dict[str, Columns]:
    scores, estimates, traits = result.scores, result.estimates, fit.model.traits
    if scores is None:
        return {}
    tables = {}
    values: Floats = np.empty(0)
    if estimates is not None:
        values = estimates.values
        pointing = estimates.implied_scores if isinstance(estimates, Reported) else None
        signs = np.where(
            estimates.bound_model.distribution.movable, _directions((pointing or scores).estimate, traits, truth), 1.0
        )
        # A model that has no mirror image is left as it is.
        if (
            signs.min() < 0
            and not np.isnan(estimates.bound_model.rescale(np.nan_to_num(values), 0 * signs, signs)).any()
        ):
            values = estimates.bound_model.rescale(values, 0 * signs, signs)
            scores = scores._replace(estimate=scores.estimate * signs)
        tables["estimates"] = estimates_table(estimates, values, truth, coding, "se" in needs)
    diagnosis = Diagnosis(result, data, fit.method, truth.sample.data.items, coding)
    statistician = Statistician(truth, fit, coding, data, scores, estimates, values, diagnosis, needs)
    statistics = [statistician.table(), others]
    if metrics:
        statistics.append(own_metrics(metrics, tables.get("estimates", {}), scores, traits, truth, data.responses))
    tables["statistics"] = join_rows(statistics)
    return tables | person_tables(scores, traits, truth, estimates is not None, needs)


def _directions(scores: Floats, traits: tuple[str, ...], truth: Truth) -> Floats:
    """The likelihood cannot tell a trait from its mirror image, so take the one that the truth has."""
    signs = np.ones(len(traits))
    for number, trait in enumerate(traits):
        true = truth.traits.get(trait)
        if true is not None and scores[:, number] @ (true - true.mean()) < 0:
            signs[number] = -1
    return signs
