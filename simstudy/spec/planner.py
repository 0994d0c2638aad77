"""Every cell of a study with its condition and fits, each known to be possible."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from simstudy.errors import InputError
from simstudy.fields import Field, Scalar
from simstudy.metrics.catalogue import ESTIMANDS
from simstudy.model.bound import BoundModel
from simstudy.model.formats import ATTEMPTS, ORDERED
from simstudy.model.items import Item
from simstudy.model.notation import way_out_of_unused
from simstudy.plugins.code import Code
from simstudy.plugins.plain_study import PlainCondition
from simstudy.plugins.step import UsersStep
from simstudy.simulate.generator import Condition
from simstudy.simulate.spread import SCORING
from simstudy.simulate.values import Listed
from simstudy.spec.cell_settings import CellSettings
from simstudy.spec.cells import Design, Layout, level_name, selects
from simstudy.spec.condition import check_size, resolve_condition
from simstudy.spec.fits import GENERATING, Fit, as_mapping, check_fit, fit_label, parse_fit, takes_generating_model
from simstudy.spec.keys import GENERATE, ITEM_SETTINGS, Keys
from simstudy.spec.known_in_study import check_in_study
from simstudy.spec.models import users_parameters
from simstudy.spec.plain import parse_analysis, plain_keys, resolve_plain
from simstudy.streams import fingerprint

EQUAL_DATA_SETS = 40
"""Small samples of a rare event may be equal by chance, so it takes this many to be sure."""


@dataclass(frozen=True)
class PlannedFit:
    label: str
    fit: Fit
    coding: str
    """Fits with the same coding saw the same data, so their likelihoods compare."""
    parameters: tuple[str, ...]
    derived: tuple[str, ...]
    keyed: tuple[str, ...] = ()
    """The parameters to which a key gives directions."""


@dataclass(frozen=True)
class Cell:
    levels: dict[str, Scalar]
    condition: Condition | PlainCondition
    fits: tuple[PlannedFit, ...]
    stated: tuple[str, ...]
    """The keys that the spec gives for this cell."""
    layout: Layout


class Planner:
    def __init__(self, given: dict[str, Field], seed: int, truth: str) -> None:
        self.origin, self.seed, self.truth = given["conditions"], seed, truth
        self.plain = self.origin.has(GENERATE)
        written = Field([self.origin, given.get("vary", Field(""))])
        keys = plain_keys(self.origin) if self.plain else Keys(users_parameters(written))
        self.design = Design(self.origin, given.get("vary"), keys, given.get("fit"))
        self.excluded = given.get("exclude", Field([]))
        entries = given.get("fit", self.origin.holding(GENERATING)).entries()
        self.fits = [
            (fit_label(entry), entry, self.design.selector(entry.get("where")) if entry.has("where") else {})
            for entry in map(as_mapping, entries)
        ]
        self.offered: dict[str, Field] = {}
        self.used: set[str] = set()
        self.fitted: set[int] = set()
        self.repeatable: set[Code] = set()
        for key in ("truth", "linking", "keep_scores"):
            if self.plain and key in given:
                given[key].fail("applies only to a study with a model. Remove it.")

    def cells(self) -> tuple[Cell, ...]:
        self.exclusions = [self.design.selector(e) for e in (self.excluded.entries() if self.excluded.value else [])]
        if not self.plain:
            for baseline in self.design.baselines():
                self._check_size(baseline)
        layouts = (layout for baseline in self.design.baselines() for layout in self._variations(baseline))
        cells = [self._cell(layout) for layout in layouts if not self._is_excluded(layout)]
        if not cells:
            self.excluded.fail("leaves out every cell.")
        for path, field in self.offered.items():
            if path not in self.used:
                field.fail(f"applies to no model of this study. {way_out_of_unused(field)}")
        for number, (_, entry, _) in enumerate(self.fits):
            if number not in self.fitted:
                entry.get("where").fail("matches no cell.")
        return tuple(cell for cell in cells if cell.fits)

    def cell_like(self, cell: Cell, factor: str, level: Field) -> Cell:
        """Return one of `cells` at a level of a factor that the spec need not list."""
        labels, settings = cell.layout.labels | {factor: level_name(level)}, dict(cell.layout.settings)
        if factor in settings:
            settings[factor] = level
        return self._cell(Layout(labels, settings))

    def _check_size(self, baseline: Layout) -> None:
        """Refuse a cell that is too large before time goes into the others."""
        sizes = [baseline.resolve(baseline.settings[key]) for key in ("N", "J") if key in baseline.settings]
        may_be_sparse = "booklets" in baseline.settings or "items_per_person" in baseline.settings
        if len(sizes) == 2 and not may_be_sparse and not self._is_excluded(baseline):
            check_size(sizes[0], sizes[1])

    def _is_excluded(self, layout: Layout) -> bool:
        return any(selects(selector, layout) for selector in self.exclusions)

    def _variations(self, baseline: Layout) -> Iterator[Layout]:
        """Yield the baseline once, then each level that departs from it."""
        if not self.design.varied or self._is_excluded(Layout(baseline.labels, {})):
            yield baseline
            return
        condition, settings = self._resolve(baseline)
        labels = dict(baseline.labels)
        departures = []
        for name, levels in self.design.varied.items():
            labels[name] = level_name(settings.read[name]) if name in settings.read else "baseline"
            names_baseline = False
            for label, level in levels.items():
                varied = Layout(baseline.labels | {name: label}, baseline.settings | level)
                if self._is_excluded(varied):
                    continue
                other, used = self._resolve(varied)
                # A level that draws the baseline's data still makes other fits, if those follow its factor.
                if other.key != condition.key or (names_baseline and self.design.is_followed(name)):
                    departures.append((name, label, varied.settings))
                elif all(key in used.read for key in level):
                    labels[name], names_baseline = label, True
        yield Layout(labels, baseline.settings)
        for name, label, varied_settings in departures:
            yield Layout(labels | {name: label}, varied_settings)

    def _resolve(self, layout: Layout) -> tuple[Condition | PlainCondition, CellSettings]:
        settings = CellSettings({key: layout.resolve(field) for key, field in layout.settings.items()}, self.origin)
        condition = (
            resolve_plain(settings, self.seed) if self.plain else resolve_condition(settings, self.seed, self.truth)
        )
        self._note_use(layout, settings)
        return condition, settings

    def _note_use(self, layout: Layout, settings: CellSettings) -> None:
        self.offered |= {field.path: field for field in layout.settings.values()}
        self.used |= {field.path for key, field in layout.settings.items() if key in settings.read}

    def _check_repeatable(self, condition: Condition | PlainCondition) -> None:
        """Each fit draws its data again, so a function that draws by other means would give each its own.

        One that sets its own seed would give every replication the same, and the Monte Carlo errors would be 0.
        """
        if isinstance(condition, PlainCondition):
            calls = [condition.generate]
        else:
            calls = [group.step.call for group in condition.each_group if isinstance(group.step, UsersStep)]
        for call in (call for call in calls if call.code not in self.repeatable):
            self.repeatable.add(call.code)
            first = condition.draw(1).checksum
            if condition.draw(1).checksum != first:
                call.code.fail("gives other data when it is called again. Draw its random numbers from rng.")
            if all(condition.draw(number).checksum == first for number in range(2, EQUAL_DATA_SETS + 1)):
                call.code.fail(
                    f"gives the same data in each of the first {EQUAL_DATA_SETS} replications. "
                    "Draw its random numbers from rng, and set no seed inside it."
                )

    def _cell(self, layout: Layout) -> Cell:
        condition, settings = self._resolve(layout)
        planned: dict[str, PlannedFit] = {}
        self._check_repeatable(condition)
        truths = tuple(condition.draw(1).truth) if isinstance(condition, PlainCondition) else ()
        for number, (label, entry, where) in enumerate(self.fits):
            if selects(where, layout):
                if label in planned:
                    entry.fail(f"has two fits labelled {label}. Give one another label.")
                self.fitted.add(number)
                if isinstance(condition, PlainCondition):
                    planned[label] = PlannedFit(label, parse_analysis(layout.resolve(entry), condition), "", truths, ())
                    continue
                planned[label] = _plan_fit(label, layout.resolve(entry), condition, settings, layout)
        self._note_use(layout, settings)
        return Cell(layout.labels, condition, tuple(planned.values()), tuple(layout.settings), layout)


def _plan_fit(label: str, entry: Field, condition: Condition, settings: CellSettings, layout: Layout) -> PlannedFit:
    outline = condition.draw_outline(1)
    items = outline.items
    fit = parse_fit(entry, condition.model)
    fit = replace(fit, traits=fit.traits.inheriting(fit.model, settings)).for_items(items)
    if condition.spread and not fit.scoring and takes_generating_model(entry):
        fit = replace(fit, scoring=SCORING)
    fit = _with_options(fit, entry, condition, settings, items)
    if fit.attempts and not any(item.format.counts_attempts for item in items):
        entry.get("attempts").fail(f"does not apply to {condition.model.name} data. Limit the fit with where.")
    cell = ", ".join(f"{name} = {level}" for name, level in layout.labels.items())
    where = f" where {cell}" if cell else ""
    coding = check_fit(fit, entry, outline, where)
    if fit.known:
        check_in_study(fit, entry, condition, where)
    try:
        fit.population.check_condition(condition, fit.pools)
    except InputError as error:
        entry.fail(f"is impossible{where}: {error}")
    if not fit.model.defaults():
        return PlannedFit(label, fit, "", (), ())
    outline = outline._replace(items=coding.items)
    bound_model = fit.table(outline).bound_model
    names = bound_model.labels.name
    keyed = names[(bound_model.labels.sign != 0) | np.isin(names, _listed_in_reverse(condition, bound_model))]
    estimands = {name: each.is_usual(fit, outline) for name, each in ESTIMANDS.items() if each.suits(fit, outline)}
    usual = [*names, *(name for name in estimands if estimands[name])]
    others = [*bound_model.derived_labels.name, *(name for name in estimands if not estimands[name])]
    parameters, derived, keyed_families = (tuple(dict.fromkeys(listed)) for listed in (usual, others, keyed))
    return PlannedFit(label, fit, fingerprint(coding.partition), parameters, derived, keyed_families)


def _with_options(fit: Fit, entry: Field, condition: Condition, settings: CellSettings, items: Sequence[Item]) -> Fit:
    """A model that guesses among an item's options takes their number from the conditions if the data do not tell."""
    model = fit.model
    guesses = "options" in model.item_settings and model.format in (ORDERED, ATTEMPTS) and not model.counts_categories
    if fit.options:
        if not guesses or (items[0].format.counts_attempts and model.format.counts_attempts):
            entry.get("options").fail("describes the data here. Set it under conditions.")
    elif guesses and "options" in settings and "options" not in condition.sections[0].item_settings:
        return replace(fit, options=ITEM_SETTINGS["options"].read(settings.take("options")))
    return fit


def _listed_in_reverse(condition: Condition, bound_model: BoundModel) -> list[str]:
    """Return the items' slopes that a spec lists with negative values, which is to key those items in reverse."""
    slopes = {
        p.name for part in bound_model.parts for p in part.item_set.parameters if p.size == 1 and "slope" in p.meaning
    }
    given = [(name, value) for section in condition.sections for name, value in section.parameters.items()]
    listed = [(name, value.entries) for name, value in given if name in slopes and isinstance(value, Listed)]
    return [name for name, entries in listed if min(map(np.min, entries)) < 0]
