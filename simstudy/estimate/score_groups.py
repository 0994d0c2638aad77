"""The Rasch family's likelihood, at a cost that follows the number of summed scores instead of the persons."""

from typing import Self

import numpy as np

from simstudy.arrays import Floats, Ints
from simstudy.estimate import score_group_kernels as kernels
from simstudy.estimate.patterns import Patterns
from simstudy.sparse import booklet_numbers, categories_of

PERSONS_A_GROUP = 5
"""With fewer on average, a pass over the persons is faster."""


class ScoreGroups:
    """Persons who answered the same items and have the same sum, and so the same posterior if all slopes are equal.

    Their log-likelihoods as functions of the trait differ only by constants, so the group's mean stands for each.
    """

    def __init__(self, patterns: Patterns, groups: Ints, count: int) -> None:
        self.patterns, self.groups = patterns, groups
        self.sizes = np.bincount(groups, minlength=count)
        self.counts = np.zeros((count, patterns.rows.count))
        kernels.count_by_group(patterns.starts, patterns.chosen, groups, self.counts)
        self._shares = self.counts / np.maximum(self.sizes, 1)[:, None]

    @classmethod
    def if_few(cls, patterns: Patterns) -> Self | None:
        """Return the groups, or None if they are too many to save work."""
        responses = patterns.responses
        # Each missing response adds -1, which is the same for all persons who have the same gaps.
        groups = np.einsum("ij->i", categories_of(responses)).astype(np.intp)
        if patterns.answered.min() < len(responses):
            groups = np.unique(groups * len(responses) + booklet_numbers(responses), return_inverse=True)[1]
        count = int(groups.max()) + 1
        # A group costs work for every item, and a person only for those that they answered.
        is_few = count * PERSONS_A_GROUP * responses.shape[1] <= len(patterns.chosen)
        return cls(patterns, groups, count) if is_few else None

    def expected_counts(self, table: Floats, weights: Floats) -> tuple[float, Floats]:
        """As that of `Patterns`."""
        log_likelihoods, posteriors = self._posteriors(np.log(table + 1e-300), weights)
        return float(self.sizes @ log_likelihoods), self.counts.T @ posteriors

    def posterior_means(self, table: Floats, weights: Floats, powers: Floats) -> tuple[Floats, Floats]:
        """As that of `Patterns`."""
        logs = np.log(table + 1e-300)
        log_likelihoods, posteriors = self._posteriors(logs, weights)
        middle = np.ascontiguousarray(logs[:, len(weights) // 2])
        constants = kernels.sum_rows(self.patterns.starts, self.patterns.chosen, middle)
        of_groups = log_likelihoods - self._shares @ middle
        return of_groups[self.groups] + constants, (posteriors @ powers.T).take(self.groups, axis=0)

    def _posteriors(self, logs: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """Return each group's mean log-likelihood, and its posterior over the nodes."""
        posteriors = self._shares @ logs
        return kernels.to_posteriors(posteriors, weights), posteriors
