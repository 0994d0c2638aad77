"""`solve`: the setting whose least sufficient value is wanted, its range and its targets."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from simstudy.errors import InputError
from simstudy.fields import Field, Scalar
from simstudy.metrics.intervals import Scale
from simstudy.metrics.metric import Metric
from simstudy.settings import MAPPING, NUMBER, REQUIRED, Deferred, Number, Positive, Text, Whole, one_or_more, setting
from simstudy.simulate.generator import Condition
from simstudy.simulate.values import Drawn
from simstudy.spec.execution import MOST_REPLICATIONS
from simstudy.spec.metrics import MetricReader
from simstudy.spec.planner import Cell, Planner
from simstudy.spec.search_range import SearchRange

TARGET_KEYS = ("at_least", "at_most", "group")
"""Beside those of the target's metric."""
SIGNED_ERRORS = ("bias", "relative_bias")
ANSWER_COLUMNS = ("value", "low", "high", "outcome", "replications", "best", "best_at", "note")
LONG_RANGE = 10
"""A range this long between two whole numbers is searched in whole numbers."""
FINE_STEPS = 500


@dataclass(frozen=True, kw_only=True)
class SolveKeys:
    unknown: Field = setting(
        REQUIRED,
        Deferred(Text().schema()),
        "`N`, `J`, any other numeric condition, or a name of your own that values follow with `by`.",
        key="for",
    )
    between: Field = setting(
        REQUIRED, Deferred({"type": "array", "items": NUMBER}), "The lowest and the highest value to consider."
    )
    target: Field = setting(
        REQUIRED,
        Deferred(one_or_more(MAPPING)),
        "A [metric](metrics.md) with its settings, and `at_most` or `at_least`. A list means all of them.",
    )
    step: float | None = setting(
        None, Positive(), "The answer is a multiple of this.", default_text="1 for counts, and otherwise a fine step"
    )
    within: float = setting(
        0.05, Number(0.005, 0.3), "How far the 95% interval may reach to either side, as a share of the answer."
    )
    max_replications: int = setting(
        20_000, Whole(2, MOST_REPLICATIONS), "The most replications at any one value that is tried."
    )


@dataclass(frozen=True)
class Target:
    """Every row that the metric gives must lie within the limits, so under `by: item` the worst item must."""

    metric: Metric
    at_least: float | None
    at_most: float | None
    group: str | None

    @property
    def limits(self) -> list[tuple[float, int]]:
        """Each with the side of it that is wanted: 1 for above and -1 for below."""
        return [(limit, side) for limit, side in ((self.at_least, 1), (self.at_most, -1)) if limit is not None]


@dataclass(frozen=True, eq=False)
class Question:
    """What a spec's `solve` asks."""

    unknown: str
    """The factor whose value is sought, as the results spell it."""
    range: SearchRange
    targets: tuple[Target, ...]
    within: float
    max_replications: int
    cases: tuple[Cell, ...]
    """Each cell of the other factors, at the lowest value."""
    same_data: bool
    """Whether the unknown changes only the fits."""
    planner: Planner
    between: Field

    def other_levels(self, levels: Mapping[str, Scalar]) -> dict[str, Scalar]:
        return {factor: level for factor, level in levels.items() if factor != self.unknown}

    def cell_at(self, case: Cell, value: float) -> Cell:
        try:
            return self.planner.cell_like(case, self.unknown, self.between.holding(str(value)))
        except InputError as error:
            advice = f"If only some values of {self.unknown} are possible, set solve.step."
            raise InputError(f"solve came to {self.unknown} = {value}, but {error} {advice}") from None

    def cells_with(self, levels: Sequence[Mapping[str, Scalar]]) -> tuple[Cell, ...]:
        """Return the cells that have these levels, leaving out any that this study does not have."""
        return tuple(
            self.cell_at(case, value)
            for case in self.cases
            for wanted in levels
            if self.other_levels(wanted) == self.other_levels(case.levels)
            if isinstance(value := wanted.get(self.unknown), int | float) and self.range.low <= value <= self.range.high
        )


def plan_question(
    keys: SolveKeys, given: dict[str, Field], make_planner: Callable[[dict[str, Field]], Planner]
) -> tuple[Question, tuple[Cell, ...]]:
    """Return the question, as yet with no targets, and the cells of the search's first stage."""
    written, conditions = keys.unknown.text(), given["conditions"]
    for place in (given[key] for key in ("conditions", "vary") if key in given):
        if place.has(written):
            place.get(written).fail("is what solve looks for. Remove it here.")
    if "precision" in given:
        given["precision"].fail("does not go with solve, which chooses its own replications. Set solve.within instead.")
    selectors = [*given["exclude"].entries()] if "exclude" in given and given["exclude"].value else []
    selectors += [fit.get("where") for fit in given["fit"].entries() if fit.has("where")] if "fit" in given else []
    for selector in selectors:
        if selector.has(written):
            selector.get(written).fail("is what solve looks for, so it has no levels to choose. Remove it here.")

    def planner_for(values: Sequence[float]) -> Planner:
        levels = keys.unknown.holding([keys.between.holding(str(value)) for value in values])
        return make_planner(given | {"conditions": conditions.holding(conditions.named() | {written: levels})})

    values = _read_range(keys, planner_for)
    # The ends come first, so that an impossible one is named as it was written.
    planner_for([values.low, values.high]).cells()
    if keys.step and not _is_possible(planner_for, second := values.neighbour(values.low, 1)):
        keys.between.fail(f"in steps of {keys.step:g} comes to {written} = {second}, which is impossible. Change step.")
    planner = planner_for(values.first_values())
    cells = planner.cells()
    unknown = next(name for name in cells[0].levels if name.lower() == written.lower())
    for name in cells[0].levels:
        if name in ANSWER_COLUMNS and name != unknown:
            keys.unknown.fail(
                f"cannot go with a factor called {name}, since solution.csv has such a column. Rename it."
            )
    lowest, highest = ([cell for cell in cells if cell.levels[unknown] == end] for end in (values.low, values.high))
    for low, high in zip(lowest, highest, strict=False):
        _check_fixed_truth(low, high, given, unknown)
    same_data = lowest[0].condition.key == highest[0].condition.key
    question = Question(
        unknown, values, (), keys.within, keys.max_replications, tuple(lowest), same_data, planner, keys.between
    )
    return question, cells


def _read_range(keys: SolveKeys, planner_for: Callable[[Sequence[float]], Planner]) -> SearchRange:
    entries = keys.between.entries()
    if len(entries) != 2 or entries[0].number() >= entries[1].number():
        keys.between.refuse("a lowest value and a higher one, such as [100, 5000]")
    low, high = (entry.plain() for entry in entries)
    if keys.step:
        if keys.step > high - low:
            keys.between.fail(f"is shorter than one step of {keys.step:g}. Widen it.")
        return SearchRange(low, high, keys.step)
    has_whole_ends = isinstance(low, int) and isinstance(high, int)
    if has_whole_ends and (high - low >= LONG_RANGE or not _is_possible(planner_for, low + 0.5)):
        return SearchRange(low, high, 1)
    finest = min((high - low) / FINE_STEPS, low / 20) if low > 0 else (high - low) / FINE_STEPS
    return SearchRange(low, high, 10.0 ** math.floor(math.log10(finest)))


def _is_possible(planner_for: Callable[[Sequence[float]], Planner], value: float) -> bool:
    try:
        planner_for([value]).cells()
    except InputError:
        return False
    return True


def _check_fixed_truth(low: Cell, high: Cell, given: dict[str, Field], unknown: str) -> None:
    """A truth that is drawn once for each value would make the curve jump at random from one value to the next."""
    first, last = low.condition, high.condition
    if not isinstance(first, Condition) or not isinstance(last, Condition) or first.truth == "redraw":
        return
    is_drawn = any(isinstance(value, Drawn) for section in first.sections for value in section.parameters.values())
    if is_drawn and first.fixed_keys[0] != last.fixed_keys[0]:
        redrawn = "items"
    elif first.truth == "fixed" and first.fixed_keys[1] != last.fixed_keys[1]:
        redrawn = "persons"
    else:
        return
    way_out = "truth: redraw" if redrawn == "items" else "truth: fixed-items"
    given["truth"].fail(f"is {first.truth}, but each value of {unknown} would get other {redrawn}. Use {way_out}.")


def with_targets(question: Question, field: Field, reader: MetricReader) -> Question:
    groups = [name for cell in reader.scope.cells for name in cell.condition.group_names]
    targets = [target for entry in field.entries() for target in _read_target(entry, reader, groups)]
    return replace(question, targets=tuple(dict.fromkeys(targets)))


def _read_target(entry: Field, reader: MetricReader, groups: list[str]) -> Iterator[Target]:
    if not (entry.has("at_least") or entry.has("at_most")):
        entry.refuse("a metric with at_most or at_least, such as {metric: rmse, parameter: a, at_most: 0.15}")
    limits = {key: entry.get(key) for key in ("at_least", "at_most") if entry.has(key)}
    at_least, at_most = (limits[key].number() if key in limits else None for key in ("at_least", "at_most"))
    if at_least is not None and at_most is not None and at_least >= at_most:
        limits["at_most"].refuse(f"above at_least, which is {at_least:g}")
    group = entry.get("group").choice(groups) if entry.has("group") else None
    of_metric = entry.holding({key: field for key, field in entry.named().items() if key.lower() not in TARGET_KEYS})
    for metric in reader.read_entry(of_metric):
        if metric.name == "time":
            entry.get("metric").fail("cannot be time, which differs from run to run. Choose another.")
        _check_limits(limits, metric)
        if metric.name in SIGNED_ERRORS and at_least is None:
            # Any negative bias would be at most a positive number, so the limit is on its size.
            yield Target(metric, -limits["at_most"].positive(), at_most, group)
        else:
            yield Target(metric, at_least, at_most, group)


def _check_limits(limits: dict[str, Field], metric: Metric) -> None:
    """No number of replications can show that a rate is exactly 0 or 1."""
    scale: Scale = getattr(metric, "scale", Scale.ANY)
    lowest, highest = scale.value
    for limit in limits.values():
        if not lowest < limit.number() < highest:
            below = f" and below {highest:g}" if highest < math.inf else ""
            limit.refuse(f"above {lowest:g}{below} for {metric.name}")
