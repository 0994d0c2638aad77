"""Reduce a trial to the tables of a record."""

from collections.abc import Sequence

import numpy as np

from simstudy.diagnose.context import Undefined
from simstudy.metrics.bands import Bands
from simstudy.metrics.estimates import STANDARD_ERRORS, estimates_table
from simstudy.metrics.need import NULL_TRUTHS, Estimand, Need, Values
from simstudy.metrics.persons import (
    EVERY_SCORE,
    GENERATED_MEAN,
    GENERATED_SD,
    SCALE_REMARK,
    scores_table,
    tallies_table,
)
from simstudy.metrics.record import Columns, join_rows, repeated
from simstudy.metrics.trial import Trial


def record_tables(trial: Trial, needs: Sequence[Need]) -> dict[str, Columns]:
    if trial.result.scores is None:
        return {}
    if trial.estimates:
        trial.estimates_table = estimates_table(trial, STANDARD_ERRORS in needs)
    estimates, statistics = [trial.estimates_table], []
    for need in (GENERATED_MEAN, GENERATED_SD, SCALE_REMARK, *needs):
        if isinstance(need, Estimand) and not need.suits(trial.fit, trial.data.outline):
            continue
        try:
            found = list(need.measure(trial))
        except Undefined as reason:
            statistics.append(statistic_rows(need, Values(np.nan)) | {"reason": repeated(str(reason), 1)})
            continue
        for values in found:
            if isinstance(need, Estimand):
                estimates.append(_estimand_rows(need, values))
            elif need.name.endswith("_p") and NULL_TRUTHS in needs:
                statistics.append(statistic_rows(need, values) | {"null": values.nulls()})
            else:
                statistics.append(statistic_rows(need, values))
    return {
        "estimates": join_rows(estimates),
        "statistics": join_rows(statistics),
        "tallies": tallies_table(trial, [need for need in needs if isinstance(need, Bands)]),
        "scores": scores_table(trial) if EVERY_SCORE in needs else {},
    }


def statistic_rows(need: Need, values: Values) -> Columns:
    columns = values.columns("value", "part", "group", "item", "index", "runaways", "without_runaways")
    return columns | {"name": repeated(need.key, len(columns["value"]))}


def _estimand_rows(estimand: Estimand, values: Values) -> Columns:
    columns = values.columns("value", "true", "se", "lower", "upper", "group", "item", "index")
    estimate = columns.pop("value")
    return columns | {"estimate": estimate, "parameter": repeated(estimand.name, len(estimate))}
