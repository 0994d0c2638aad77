"""The search for the least value that meets every requirement. It knows nothing of studies or records.

A scan of the range finds the neighbourhood of the answer. Each later stage adds replications at two values just beside
the answer so far, and a few at two further out, which give the slope. The answer is read off a parabola through those,
so it rests on the values next to it, whatever the shape of the whole curve. A stage is decided by all of the earlier
ones and by nothing else, so the workers and the order of their results change nothing.
"""

import math
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import ndtri

from simstudy.arrays import Floats
from simstudy.runs.store.solutions import Finish
from simstudy.solve.local_curve import Crossing, LocalCurve, find_crossing, fit_curve
from simstudy.solve.requirement import Estimate, Requirement
from simstudy.spec.search_range import SearchRange

Allocation = dict[float, int]
"""The replications of each value."""
Observed = dict[float, dict[Requirement, Estimate]]
"""The rows at each value, in the order of the values."""

SCAN_REPLICATIONS = 20
USUAL_REACH, LEAST_REACH = 0.5, 0.5 / 16
"""From the answer to the outer values, on the log scale. It is halved where the curve is steep or irregular."""
INNER_REACH = 1 / 8
"""Of the reach, the distance to the two inner values."""
OUTER_SHARE, MOST_OUTER_SHARE = 0.1, 0.25
"""Of a stage's replications, for each outer value. With a shorter reach they need more to give the slope."""
LEAST_GROWTH, GROWTH_WHILE_LOOKING, MOST_GROWTH = 1.1, 2.0, 4.0
"""An interval from few replications is itself too uncertain to justify a longer step."""
GROWTH_POWER = 1.6
"""Halving an interval takes 2^2 times the replications. Aiming lower costs less, as too few can be made up for."""
CLEAR_LEVEL = 0.001
"""Of the tests at single values. It is strict because they are repeated at every stage."""
MISFIT_LEVEL = 0.005
TRIALS_AT_THE_END = 10
"""So many times the fewest replications are needed for an answer whose interval reaches beyond the range."""
MOST_STAGES = 40
GRID_POINTS = 1601


@dataclass(frozen=True)
class Effort:
    within: float
    """The share of the answer that its interval may reach to either side."""
    fewest: int
    """The replications that an answer rests on at least."""
    most: int
    """The replications of one value at most."""

    @property
    def first(self) -> int:
        return min(SCAN_REPLICATIONS, self.fewest)


@dataclass(frozen=True, eq=False)
class Answer:
    finish: Finish
    value: float = math.nan
    low: float = math.nan
    high: float = math.nan
    """NaN if the interval reaches beyond the range."""
    is_precise: bool = True
    """False if the replications ran out first."""
    is_smooth: bool = True
    """False if no parabola fitted, so that the interval comes from the tests at single values."""
    shown_at: float = math.nan
    """The value that is nearest to the answer, or else came nearest to meeting the requirements."""
    missed_again_at: float = math.nan
    """A higher value that clearly misses them."""
    grid: Floats = field(default_factory=lambda: np.empty(0))
    curves: dict[Requirement, LocalCurve] = field(default_factory=dict)
    """Along the values of the grid."""


class _SingleTests:
    """The tests at single values: what each says by itself, with no curve."""

    def __init__(self, observed: Observed) -> None:
        self.values = list(observed)
        self.margin, self.z_score = {}, {}
        for at, rows in observed.items():
            self.margin[at] = min((each.margin(rows[each]) for each in rows), default=math.inf)
            self.z_score[at] = min((each.z_score(rows[each]) for each in rows), default=math.inf)
        self.meeting = [at for at in observed if self.z_score[at] > -ndtri(CLEAR_LEVEL)]
        self.missing = [at for at in observed if self.z_score[at] < ndtri(CLEAR_LEVEL / max(len(observed[at]), 1))]

    @property
    def best(self) -> float:
        return max(reversed(self.values), key=self.margin.__getitem__)

    def first_promising_value(self) -> float | None:
        """Return the least value that seems to meet them, unless it is in doubt and a higher one clearly misses."""
        last_miss = max(self.missing, default=-math.inf)
        seeming = (at for at in self.values if self.margin[at] >= 0 and (at > last_miss or at in self.meeting))
        return next(seeming, None)

    def bracket(self, value: float, values: SearchRange) -> tuple[float, float]:
        """Return the interval from just above the last clear miss to the first value that clearly meets them."""
        below = [at for at in self.missing if at < value]
        low = values.neighbour(below[-1], 1) if below else values.low
        return low, min((at for at in self.meeting if at >= value), default=math.nan)


class Search:
    def __init__(self, values: SearchRange, effort: Effort, same_data: bool = False) -> None:
        """`same_data` says that all values are tried on the same data sets, as those of a fit's setting are."""
        self._range, self._effort, self._same_data = values, effort, same_data
        self.allocation: Allocation = dict.fromkeys(values.first_values(), effort.first)
        """What the search needs to see next, or what its answer rests on."""
        self.answer = Answer(Finish.OPEN)
        self._reach = USUAL_REACH
        self._centre: float | None = None
        """The position around which the last stage was laid out."""
        self._window = (0.0, 0.0)
        self._stages = 0

    def take(self, observed: Observed) -> None:
        """Take the results of `allocation`, and either extend that or settle the `answer`."""
        before, tests = dict(self.allocation), _SingleTests(observed)
        self._stages += 1
        answer = self._step(observed, tests)
        if self.allocation != before and self._stages < MOST_STAGES:
            return
        self.allocation = before
        higher_misses = [at for at in tests.missing if at > answer.high]
        self.answer = replace(answer, missed_again_at=min(higher_misses, default=math.nan))

    def _step(self, observed: Observed, tests: _SingleTests) -> Answer:
        """Add the replications that are needed next, and return the answer that stands if none can be added."""
        lowest, highest = self._range.low, self._range.high
        if tests.margin[tests.best] == -math.inf:
            return Answer(Finish.UNDEFINED, shown_at=highest)
        if lowest in tests.meeting:
            self._raise_to(lowest, self._effort.fewest)
            return Answer(Finish.AT_LOWER_END, lowest, lowest, lowest, shown_at=lowest)
        if tests.missing == tests.values:
            self._raise_to(tests.best, self._effort.fewest)
            return Answer(Finish.UNREACHABLE, shown_at=tests.best)
        if self._centre is not None and (answer := self._refine(observed, tests, self._centre)):
            return answer
        promising = tests.first_promising_value()
        if promising is None:
            self._centre = None
            doubtful = [at for at in tests.values if at not in tests.missing]
            for value in doubtful:
                self._raise_to(value, GROWTH_WHILE_LOOKING * self.allocation[value])
            return Answer(Finish.UNREACHABLE, is_precise=False, shown_at=tests.best)
        if self._centre is not None:
            # The last stage found no answer where it looked, so this value may have been lucky.
            self._raise_to(promising, GROWTH_WHILE_LOOKING * self.allocation[promising])
            self._reach = min(2 * self._reach, USUAL_REACH)
        self._lay_out(self._interpolate(promising, tests), LEAST_GROWTH)
        low, high = tests.bracket(promising, self._range)
        return self._found(Answer(Finish.SOLVED, promising, low, high, is_precise=False))

    def _interpolate(self, promising: float, tests: _SingleTests) -> float:
        """Return where a line from the value below crosses the limit."""
        upper = self._range.position(promising)
        below = [at for at in tests.values if at < promising]
        if not below:
            return upper
        missed_by, met_by = -tests.margin[below[-1]], tests.margin[promising]
        share = met_by / (met_by + missed_by) if 0 < missed_by < math.inf else 0.5
        return upper - share * (upper - self._range.position(below[-1]))

    def _refine(self, observed: Observed, tests: _SingleTests, centre: float) -> Answer | None:
        """Return None if the curves do not come to meet their limits within the window."""
        near = self._in_window()
        positions = [self._range.position(at) for at in near]
        grid = np.linspace(positions[0], positions[-1], GRID_POINTS)
        curves = {}
        for requirement in dict.fromkeys(each for at in near for each in observed[at]):
            estimates = {position: observed[at].get(requirement) for position, at in zip(positions, near, strict=True)}
            curves[requirement] = fit_curve(requirement, estimates, grid, self._same_data)
        crossing = find_crossing(curves.values())
        if crossing is None or (crossing.at == 0 and near[0] != self._range.low):
            return None
        numbers = self._range.values_at(grid)
        answer, excess = self._read_off(crossing, numbers, near, tests)
        position = float(grid[crossing.at])
        is_off_centre = abs(position - centre) > self._reach / 4
        if crossing.p_value < MISFIT_LEVEL:
            low, high = tests.bracket(answer.value, self._range)
            answer = replace(answer, low=low, high=high, is_smooth=False, is_precise=True)
            if self._reach > LEAST_REACH:
                self._reach /= 2
                self._lay_out(position, LEAST_GROWTH)
            else:
                # Each value now stands alone, so those that might be the answer need enough replications for that.
                for at in (at for at in near if low <= at < high):
                    self._raise_to(at, self._effort.fewest)
        elif excess > 1:
            self._lay_out(position, min(max(1.03 * excess**GROWTH_POWER, LEAST_GROWTH), MOST_GROWTH))
        elif self._is_steep(answer, tests):
            self._reach /= 2
            self._lay_out(position, LEAST_GROWTH)
        elif is_off_centre:
            self._lay_out(position, LEAST_GROWTH)
        return self._found(replace(answer, grid=numbers, curves=curves))

    def _read_off(
        self, crossing: Crossing, numbers: Floats, near: list[float], tests: _SingleTests
    ) -> tuple[Answer, float]:
        """Return the answer, and the ratio of its interval's longer side to the one that is wanted."""
        values, exact = self._range, float(numbers[crossing.at])
        value = values.round_up(exact)
        low, high = tests.bracket(value, values)
        # An interval that leaves the window is not known to be short, unless the range ends there too.
        exact_low = values.low if near[0] == values.low else -math.inf
        exact_high = values.high if near[-1] == values.high else math.inf
        if crossing.low is not None:
            exact_low = float(numbers[crossing.low])
            low = values.round_up(exact_low)
        if crossing.high is not None:
            exact_high = float(numbers[crossing.high])
            high = values.round_up(exact_high)
        excess = max(exact - exact_low, exact_high - exact) / (self._effort.within * values.size(exact))
        rounded = max(value - low, (exact_high if math.isnan(high) else high) - value)
        # Rounding up can add a step to either side, which no number of replications need remove.
        if rounded == 0 or rounded > 1.5 * values.step:
            excess = rounded / (self._effort.within * values.size(value))
        if math.isnan(high) and self.allocation[values.high] < TRIALS_AT_THE_END * self._effort.fewest:
            # No value is shown to meet the requirements, so a little luck at the highest one could be all there is.
            excess = max(excess, GROWTH_WHILE_LOOKING)
        return Answer(Finish.SOLVED, value, low, high, is_precise=excess <= 1), excess

    def _is_steep(self, answer: Answer, tests: _SingleTests) -> bool:
        """Whether the answer lies in a gap between values so far from the limit that only the parabola places it."""
        below = max((at for at in tests.values if at < answer.value), default=None)
        if below is None or self._reach <= LEAST_REACH:
            return False
        above = min(at for at in tests.values if at > below)
        if self._range.neighbour(below, 1) == above:
            return False
        # The rise from one to the other, in standard deviations of a single replication.
        low, high = (tests.z_score[at] / math.sqrt(self.allocation[at]) for at in (below, above))
        return high - low > 1 or (below in tests.missing and above in tests.meeting)

    def _found(self, answer: Answer) -> Answer:
        nearest = min(self.allocation, key=lambda at: abs(at - answer.value))
        finish = Finish.AT_LOWER_END if answer.value == self._range.low else Finish.SOLVED
        return replace(answer, finish=finish, shown_at=nearest)

    def _lay_out(self, centre: float, growth: float) -> None:
        """Add a stage around `centre`, so that the replications near it grow by the factor `growth`."""
        nodes = [self._node(centre, offset * self._reach) for offset in (-1, -INNER_REACH, INNER_REACH, 1)]
        # Where the steps are coarse, the nodes still lie on different values.
        if nodes[1] == nodes[2]:
            above = self._range.position(nodes[1]) >= centre
            nodes[1 if above else 2] = self._range.neighbour(nodes[1], -1 if above else 1)
        nodes[0] = min(nodes[0], self._range.neighbour(nodes[1], -1))
        nodes[3] = max(nodes[3], self._range.neighbour(nodes[2], 1))
        self._centre, self._window = centre, (nodes[0], nodes[3])
        held = sum(self.allocation[at] for at in self._in_window())
        added = max((growth - 1) * held, self._effort.fewest - held)
        outer = min(OUTER_SHARE * USUAL_REACH / self._reach, MOST_OUTER_SHARE)
        for node, share in zip(nodes, (outer, 0.5 - outer, 0.5 - outer, outer), strict=True):
            self._raise_to(node, max(self.allocation.get(node, 0) + share * added, self._effort.first))

    def _node(self, centre: float, distance: float) -> float:
        """Return a value at about this distance from the centre: one that has been tried if there is one."""
        wanted, slack = centre + distance, 0.04 * self._reach + 0.3 * abs(distance)
        nearest = min(self.allocation, key=lambda at: abs(self._range.position(at) - wanted))
        if abs(self._range.position(nearest) - wanted) <= slack:
            return nearest
        return self._range.round_near(wanted, slack / 2)

    def _in_window(self) -> list[float]:
        return sorted(at for at in self.allocation if self._window[0] <= at <= self._window[1])

    def _raise_to(self, value: float, replications: float) -> None:
        if replications > self.allocation.get(value, 0):
            # Round numbers keep the last bits of an estimate, which differ between processors, from deciding anything.
            self.allocation[value] = min(10 * math.ceil(replications / 10), self._effort.most)
