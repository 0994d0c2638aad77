"""Give every person an adaptive test, with their responses looked up in a matrix of the whole bank."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from simstudy.arrays import MISSING, Floats, Ints, Responses
from simstudy.model.bound import BoundModel
from simstudy.score.adaptive.administered import Administered
from simstudy.score.adaptive.exposure import SIMULATED_PERSONS, find_chances
from simstudy.score.adaptive.pools import Pools
from simstudy.score.adaptive.rules import AdaptiveTest
from simstudy.score.adaptive.running import RunningMeans, RunningPeaks
from simstudy.score.adaptive.selection import NO_CANDIDATE, Bar, Turn, selector_for
from simstudy.score.modes import SCORE_BOUND
from simstudy.score.scores import Scores
from simstudy.score.tabulated import TabulatedItems
from simstudy.simulate.responses import draw_responses
from simstudy.streams import stream_of

USUAL_CELLS = 120
LOGITS_A_CELL = 0.35
"""Of the steepest item. Interpolation then changes its information by less than 1e-5 of itself."""
REACHES = (6.0, 9.0, 14.0, 20.0)
"""Of the grid for EAP scores, in SDs of the population. The next is taken if a posterior comes near its end."""
TAIL_SDS = 3.5
PERSONS_AT_ONCE = 1024


class Outcome(NamedTuple):
    scores: Scores
    administered: Administered
    problem: str = ""
    """Why exposure control failed, if it did."""


def administer(
    test: AdaptiveTest,
    bound_model: BoundModel,
    values: Floats,
    responses: Responses,
    scores: str = "eap",
    item_names: Sequence[str] = (),
) -> Outcome:
    """Return the `eap`, `map`, `ml` or `wle` scores that the test ends with, and the items that it gave.

    An item to which a person has no response is not offered to them. Random choices depend on the responses alone.
    """
    rng = cache(lambda: stream_of(responses, "adaptive test"))
    (mean,), (sd,), _ = bound_model.moments(values)
    members = test.area_members(item_names or len(bound_model.items))
    for reach in [sd * each for each in REACHES] if scores == "eap" else [SCORE_BOUND]:
        bank = _tabulate(TabulatedItems(bound_model, values, mean, reach, USUAL_CELLS), sd, test.max_items)
        outcome = Examiner(test, bank, Pools(test, bank, members), scores, rng).examine_all(responses)
        if not (np.abs(outcome.scores.estimate - mean) + TAIL_SDS * outcome.scores.se > reach).any():
            break
    return outcome


def _tabulate(bank: TabulatedItems, sd: float, longest: int | None) -> TabulatedItems:
    """Refine the grid until it resolves the steepest item, and the narrowest posterior that a test could give."""
    most_information = np.sort(bank.information.max(axis=1))[::-1][:longest].sum()
    return bank.finer(min(LOGITS_A_CELL / bank.steepness, 1.25 * (most_information + sd**-2) ** -0.5))


class Examiner:
    """Takes many persons through their tests side by side, an item at a time."""

    def __init__(
        self, test: AdaptiveTest, bank: TabulatedItems, pools: Pools, scores: str, rng: Callable[[], Generator]
    ) -> None:
        self.test, self.bank, self.scores, self.rng = test, bank, scores, rng
        self.selector, self.pools = selector_for(test, bank), pools

    def examine_all(self, responses: Responses) -> Outcome:
        bound_model, values, limit = self.bank.bound_model, self.bank.values, self.test.max_exposure
        chances: Floats = np.ones(len(bound_model.items))
        problem = ""
        if limit and limit < 1:
            theta = bound_model.distribution.draw(values[bound_model.trait_span], self.rng(), SIMULATED_PERSONS)
            simulated = draw_responses(bound_model, values, theta, self.rng())
            chances, problem = find_chances(
                lambda tried: self._in_blocks(simulated, tried).administered.exposure, len(chances), limit
            )
        return self._in_blocks(responses, chances)._replace(problem=problem)

    def _in_blocks(self, responses: Responses, chances: Floats) -> Outcome:
        firsts = range(0, len(responses), PERSONS_AT_ONCE)
        blocks = [self._examine(responses[first : first + PERSONS_AT_ONCE], chances) for first in firsts]
        scores = Scores(*map(np.concatenate, zip(*(block.scores for block in blocks), strict=True)))
        return Outcome(scores, Administered.joined([block.administered for block in blocks]))

    def _examine(self, responses: Responses, chances: Floats) -> Outcome:
        test, count, barred = self.test, len(responses), self._bars(responses, chances)
        running = (
            RunningMeans(self.bank, count) if self.scores == "eap" else RunningPeaks(self.bank, count, self.scores)
        )
        met_rule, ran_out, off_quota = np.zeros((3, count), bool)
        given = np.full((self.pools.length, count), NO_CANDIDATE, np.int16)
        persons = np.arange(count)
        theta, se = running.provisional(persons)
        if test.start is not None:
            theta[:] = np.clip(test.start, *self.bank.centre + self.bank.reach * np.array([-1, 1]))
        for step in range(self.pools.length):
            items = self._next_items(Turn(step, persons, theta, se, barred, responses, self.rng))
            if items.min() == NO_CANDIDATE:
                ran_out[persons[items == NO_CANDIDATE]] = True
                persons, items = persons[items != NO_CANDIDATE], items[items != NO_CANDIDATE]
            if test.areas:
                off_quota[persons] |= ~self.pools.area(step)[items]
            given[step, persons], barred[persons, items] = items, Bar.GIVEN
            running.add(persons, items, responses[persons, items])
            theta, se = running.provisional(persons)
            if step + 1 >= test.min_items and (stops := test.may_stop(theta, se)).any():
                met_rule[persons[stops]] = True
                persons, theta, se = persons[~stops], theta[~stops], se[~stops]
            if not len(persons):
                break
        ran_out[persons] = test.max_items is None
        by_person = given[: step + 1].T
        filled = by_person != NO_CANDIDATE
        tests = Administered(len(chances), by_person[filled], filled.sum(axis=1), met_rule, ran_out, off_quota)
        return Outcome(running.scores, tests)

    def _bars(self, responses: Responses, chances: Floats) -> Ints:
        """An item's one lottery for a person is drawn ahead, which is the same as drawing it on selection."""
        barred = (responses == MISSING) * np.int8(Bar.NO_RESPONSE)
        if len(limited := np.flatnonzero(chances < 1)):
            lost = self.rng().random((len(responses), len(limited))) >= chances[limited]
            barred[:, limited] = np.maximum(barred[:, limited], lost * np.int8(Bar.EXPOSURE))
        return barred

    def _next_items(self, turn: Turn) -> Ints:
        choices = self.pools.in_turn(turn.step)
        candidates = self.selector.candidates(turn, *next(choices))
        for eligible, allowed in choices:
            if not (lacking := candidates[:, 0] == NO_CANDIDATE).any():
                break
            candidates[lacking] = self.selector.candidates(turn.only(lacking), eligible, allowed)
        if candidates.shape[1] == 1:
            return candidates[:, 0]
        places = self.rng().random(len(candidates)) * (candidates != NO_CANDIDATE).sum(axis=1)
        return candidates[np.arange(len(candidates)), places.astype(int)]
