"""Equate the summed scores of a new form to those of the reference form (Kolen and Brennan, 2014, chapter 6)."""

from typing import NamedTuple

import numpy as np

from simstudy.arrays import Floats
from simstudy.linking.subtest import Subtest
from simstudy.score.sum_scores import category_scores, chances_of_sums

THETA = np.sinh(np.linspace(-4.5, 4.5, 1201))
"""Close together in the middle, and far enough out for any curve to reach its asymptotes."""


class Form(NamedTuple):
    """A test form: the items that one group took, with their values."""

    items: Subtest
    values: Floats
    """Of the whole test, on the scale that both forms share."""

    @property
    def top_score(self) -> int:
        return sum(int(category_scores(item).max()) for item in self.items.bound_model.items)

    def score_shares(self, theta: Floats, weights: Floats) -> Floats:
        """Return the chance of each summed score in a population."""
        return chances_of_sums(self.items.bound_model, self.values[self.items.positions], theta[None]) @ weights


def true_score_equivalents(new: Form, reference: Form) -> Floats:
    """For each score x on the new form, return the reference form's true score at the theta where the new one's is x.

    No theta gives a score below the sum of the guessing parameters, so from there a straight line leads to 0 for 0.
    """
    of_new, of_reference = (form.items.true_scores(form.values, THETA) for form in (new, reference))
    rising = slice(of_new.argmin(), of_new.argmax() + 1)  # An item with a negative slope bends the ends back.
    of_new = np.maximum.accumulate(of_new[rising])
    equivalents = np.interp(
        np.arange(new.top_score + 1),
        np.r_[0, of_new, new.top_score],
        np.r_[0, of_reference[rising], reference.top_score],
    )
    equivalents[[0, -1]] = 0, reference.top_score
    return equivalents


def observed_score_equivalents(new: Form, reference: Form, theta: Floats, weights: Floats) -> Floats:
    """For each score on the new form, return the reference form's score with the same percentile rank.

    The ranks are those of a population with `weights` at `theta`, with each score spread evenly over +-0.5.
    """
    of_new, of_reference = (form.score_shares(theta, weights) for form in (new, reference))
    ranks = np.cumsum(of_new) - of_new / 2
    return np.interp(ranks, np.r_[0, np.cumsum(of_reference)], np.arange(reference.top_score + 2) - 0.5)
