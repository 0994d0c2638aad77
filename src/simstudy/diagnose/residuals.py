"""Standardised log-likelihoods z_h (Drasgow et al., 1985) and local dependence (Chen and Thissen, 1997)."""

import numpy as np

from simstudy.arrays import MISSING, Floats
from simstudy.diagnose.evidence import Evidence, Undefined, chi_square_p
from simstudy.model.form import table_pieces

MOST_CATEGORIES = 5000


def standardised_likelihoods(evidence: Evidence) -> dict[str, Floats]:
    """At each person's estimated traits."""
    from scipy.special import ndtr

    values, theta, responses = evidence.estimates.values, evidence.scores.estimate, evidence.responses
    excess, variance = evidence.form.log_probabilities(values, theta, responses), np.empty(responses.shape)
    for part in evidence.form.parts:
        for persons, table in table_pieces(part, values, theta.T):
            logs = np.log(table + 1e-300)
            mean = (table * logs).sum(axis=1)
            excess[persons, part.items] -= mean.T
            variance[persons, part.items] = ((table * logs**2).sum(axis=1) - mean**2).T
    excess[responses == MISSING] = variance[responses == MISSING] = 0.0
    of_items, of_persons = (excess.sum(axis=axis) / np.sqrt(variance.sum(axis=axis)) for axis in (0, 1))
    return {"zh": of_items, "zh_p": ndtr(of_items), "zh_person": of_persons}


def local_dependence(evidence: Evidence) -> dict[str, Floats]:
    counts = np.array([item.categories for item in evidence.form.items])
    if counts.sum() > MOST_CATEGORIES:
        raise Undefined(f"the items have more than {MOST_CATEGORIES} categories in all")
    firsts, table = np.cumsum(counts) - counts, np.vstack(evidence.tables)
    observed, owners = np.zeros((len(table), len(table))), np.repeat(np.arange(len(counts)), counts)
    for responses in np.array_split(evidence.responses, len(evidence.responses) // 2000 + 1):
        marks = (responses[:, owners] == np.arange(len(table)) - firsts[owners]).astype(np.float32)
        observed += marks.T @ marks

    def by_pair(cells: Floats) -> Floats:
        return np.add.reduceat(np.add.reduceat(cells, firsts), firsts, axis=1)

    persons = by_pair(observed)
    expected = (table * evidence.rule[1]) @ table.T * persons[np.ix_(owners, owners)]
    statistic = by_pair((observed - expected) ** 2 / (expected + 1e-300))
    statistic[(persons == 0) | np.eye(len(counts), dtype=bool)] = np.nan
    return {
        "ld_x2": statistic,
        "ld_x2_p": chi_square_p(statistic, np.outer(counts - 1, counts - 1)),
        "cramers_v": np.sqrt(statistic / (persons * (np.minimum.outer(counts, counts) - 1))),
    }
