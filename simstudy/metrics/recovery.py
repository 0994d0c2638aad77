"""What all metrics that compare estimates with true values share: their settings, needs and rows."""

from abc import ABC
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from simstudy.arrays import Bools, Floats, Ints
from simstudy.fields import Field
from simstudy.metrics import monte_carlo
from simstudy.metrics.bands import Bands, Cuts
from simstudy.metrics.comparison import Compared, Pairs
from simstudy.metrics.estimates import STANDARD_ERRORS
from simstudy.metrics.formula import Formula
from simstudy.metrics.intervals import Scale
from simstudy.metrics.metric import Metric, OfStudy, ParameterNames, Scope, among, index_setting, items_setting
from simstudy.metrics.monte_carlo import UNDEFINED, Summary
from simstudy.metrics.need import Need
from simstudy.metrics.outcome import Outcome, Row
from simstudy.metrics.persons import EVERY_SCORE, GENERATED_MEAN, GENERATED_SD, SCALE_REMARK
from simstudy.metrics.record import ALL_GROUPS, Flag, Nested
from simstudy.model.bound import NO_INDEX
from simstudy.settings import Choice, ListOf, Number, setting
from simstudy.settings import Flag as YesOrNo
from simstudy.traits.distribution import trait_family

AVERAGES = ("pooled", "by-parameter", "by-replication")
ITEM_DIVIDERS = ("item", "index")
RESCALED = "the truth is rescaled to traits with mean 0 and SD 1, as the fit assumes"
NO_COUNTERPART = "the generating model has no parameter with this meaning"
NO_ESTIMATES = "there are no estimates to compare"
NOT_ON_SCALE = "these scores are not on the trait's scale"
NO_SCORES = "the function did not return a score for every person"
SOME_LACK_IT = "some estimates lack a finite value or standard error, and leaving them out would flatter the fit"


@dataclass(frozen=True)
class Divider(OfStudy):
    def choices(self, scope: Scope) -> Iterable[str]:
        return [*ITEM_DIVIDERS, *scope.traits]


@dataclass(frozen=True)
class Recovery(Metric, Formula, ABC):
    usual_average: ClassVar[str] = "pooled"
    of_traits: ClassVar[bool] = True
    """Whether traits get a row when no parameter is named."""
    why_blank: ClassVar[str] = NO_ESTIMATES

    parameters: tuple[str, ...] = setting(
        (), ParameterNames(), "One or more parameters or traits.", "parameter", "all that the metric suits"
    )
    average: str | None = setting(
        None,
        Choice(AVERAGES),
        "`pooled` averages over everything at once, `by-parameter` over the replications first, and `by-replication` "
        "over the items or persons first.",
        default_text="the metric's",
    )
    by: str | None = setting(
        None,
        Divider(),
        "`item` gives a row for each item and index, and `index` a row for each option or threshold. A trait, such as "
        "`theta`, gives a row for each band of its true values.",
    )
    bands: tuple[float, ...] | int = setting(
        5, Cuts(), "The number of bands of equal size, or cut points on the scale that the trait is generated on."
    )
    at: tuple[float, ...] = setting(
        (),
        ListOf(Number()),
        "The points of a [grid of theta](spec.md#a-grid-of-theta) that get a row, in place of bands.",
        default_text="all",
    )
    include_fixed: bool = setting(
        False, YesOrNo(), "Counts values that the fit holds fixed too, such as a reference category's zeros."
    )
    direction: str = setting(
        "keyed",
        Choice(("keyed", "signed")),
        "`keyed` turns [reverse-keyed slopes](metrics.md#what-is-compared) round, and `signed` leaves them negative.",
    )
    items: tuple[int, ...] = items_setting()
    index: tuple[int, ...] = index_setting()

    # What a subclass may change.

    @property
    def needs_errors(self) -> bool:
        """Whether it uses standard errors."""
        return False

    @property
    def reads_scores(self) -> bool:
        return not self.tallied or (self.average or self.usual_average) == "by-parameter"

    def item_needs(self) -> list[Need]:
        return [STANDARD_ERRORS] if self.needs_errors else []

    def prepare(self, compared: Compared, outcome: Outcome, parameter: str) -> tuple[Compared, str]:
        """Return a parameter's estimates as the metric takes them, and any reason to leave all its rows blank."""
        return compared, ""

    def objections(self, compared: Compared, rows: Sequence[Ints]) -> list[str]:
        """Return for each row, given by the positions of its estimates, any reason to leave it blank."""
        return [""] * len(rows)

    def counted(self, pairs: Pairs) -> tuple[Bools, str]:
        """Return the pairs that count, and what to say if none does."""
        return ~np.isnan(pairs.true), ""

    def why_no_terms(self, pairs: Pairs) -> str:
        return NO_ESTIMATES if np.isnan(pairs.estimate).all() else self.why_blank

    def within_tallies(self, table: Nested, sums: Floats) -> Floats:
        """Return its value in each row of tallies, whose `sums` of its terms are given."""
        return self.value(sums)

    @property
    def tallies_average(self) -> str:
        return self.average or self.usual_average

    # Reading a spec.

    @property
    def banding(self) -> Bands | None:
        return None if self.by is None or self.by in ITEM_DIVIDERS else Bands(self.by, self.bands, self.at)

    @property
    def band_names(self) -> list[str]:
        return self.banding.names() if self.banding else []

    def check(self, given: Mapping[str, Field], scope: Scope) -> None:
        for key in ("bands", "at"):
            if key in given and not self.banding:
                given[key].fail("needs the trait that it divides. Add by: theta.")
        if "at" in given and "bands" in given:
            given["at"].fail("sets the same thing as bands. Give only one of them.")
        if "at" in given and not set(self.at) <= {
            point for cell in scope.cells for point in cell.condition.traits.grid
        }:
            given["at"].refuse("points of a grid that theta has under conditions")
        for key in ("items", "index"):
            if key in given and (self.banding or set(self.parameters) & set(scope.trait_names)):
                given[key].fail("picks among item parameters, so it does not go with a trait. Make two entries.")
        for name in self.parameters if self.by else ():
            if (name in scope.trait_names) != bool(self.banding):
                given["by"].fail(f"is {self.by}, which does not divide {name}. Use item for items, a trait for traits.")

    def needs(self, scope: Scope) -> Iterable[Need]:
        names = self.parameters or self._usual_names(scope.usual_parameters, scope.traits)
        of_items = [name for name in names if name not in scope.trait_names]
        if of_items:
            yield from self.item_needs()
        yield from (scope.estimands[name] for name in of_items if name in scope.estimands)
        if len(of_items) < len(names) and self.reads_scores:
            yield EVERY_SCORE
        if self.banding:
            yield self.banding

    def _usual_names(self, parameters: Iterable[str], traits: Iterable[str]) -> list[str]:
        families = list(dict.fromkeys(map(trait_family, traits)))
        if self.banding:
            return families
        return (
            [*parameters, *families]
            if self.of_traits and not (self.by or self.items or self.index)
            else list(parameters)
        )

    # The summary.

    def rows(self, outcome: Outcome, cell: Sequence[Outcome]) -> Iterator[Row]:
        fit = outcome.fit
        traits = {*fit.traits, *map(trait_family, fit.traits)}
        remark = next(iter(outcome.parts(SCALE_REMARK.key)), RESCALED if outcome.parts(GENERATED_SD.key) else "")
        for name in self.parameters or self._usual_names(fit.parameters, fit.traits):
            if name in traits:
                rows = self._score_rows(outcome, name) if self.reads_scores else self._tally_rows(outcome, name)
            elif name in (*fit.parameters, *fit.derived):
                rows = self._item_rows(outcome, name)
            else:
                continue
            yield from (row | {"parameter": name, "note": row["note"] or remark} for row in rows)

    def _item_rows(self, outcome: Outcome, name: str) -> Iterator[Row]:
        table = outcome.records.nested("estimates")
        table = table.take(table.equals("parameter", name) & outcome.used[table.record])
        pairs = Pairs.stored_in(table)
        if name in outcome.fit.keyed and self.direction == "keyed":
            pairs = pairs.turned(np.where(pairs.true < 0, -1.0, 1.0))
        holders = _numbered(table["item"], table["group"])
        compared = Compared(pairs, table["flag"], table.record, _numbered(holders, table["index"] - NO_INDEX), holders)
        compared, objection = self.prepare(compared, outcome, name)
        if not len(table.record):
            objection = objection or outcome.reason(name)
        picked = among(table["item"], self.items) & among(table["index"], self.index)
        counted = np.flatnonzero(picked & (self.include_fixed | (compared.flags != Flag.FIXED)))
        if len(picked) and not len(counted):
            reason = "the fit holds it fixed; see include_fixed" if picked.any() else "it has no such item or index"
            if self.parameters:
                yield outcome.blank(reason, average=self.average or self.usual_average)
            return
        rows, labels = zip(*self._item_breakdown(outcome, table, counted, compared.units), strict=True)
        for chosen, label, to_row in zip(rows, labels, self.objections(compared, rows), strict=True):
            yield self._compare(outcome, compared.take(chosen), to_row or objection) | label

    def _item_breakdown(
        self, outcome: Outcome, table: Nested, counted: Ints, units: Ints
    ) -> Iterator[tuple[Ints, Row]]:
        """Divide the counted estimates into rows, each with the labels that tell it apart."""

        def index_of(members: Ints) -> Row:
            index = int(table["index"][members[0]])
            return {} if index == NO_INDEX else {"index": index}

        if not len(counted):
            yield counted, {}
        elif self.by == "item":
            for members in _split(counted, units):
                item, group = (int(table[key][members[0]]) for key in ("item", "group"))
                yield members, {"item": item} | index_of(members) | outcome.group_label(group)
        else:
            groups = table["group"][counted]
            # Items' values are pooled over the groups too, but nobody asks for the mean error of several groups' means.
            overall = counted if table["item"].any() else counted[groups == ALL_GROUPS]
            by_group = [(counted[members], label) for members, label in outcome.each_group(groups)]
            for chosen, label in [(overall, {}), *by_group] if len(overall) else by_group:
                if self.by == "index":
                    yield from ((members, label | index_of(members)) for members in _split(chosen, table["index"]))
                else:
                    yield chosen, label

    def _score_rows(self, outcome: Outcome, trait: str) -> Iterator[Row]:
        scores = outcome.records.nested("scores")
        used = outcome.used[scores.record]
        table = scores.take(_of_trait(scores, trait) & used)
        units = _numbered(table["trait"], table["person"])
        compared = Compared(Pairs.stored_in(table), table["flag"], table.record, units, np.arange(len(units)))
        objection = self.objections(compared, [np.arange(len(units))])[0]
        if len(units) and np.isnan(compared.pairs.estimate).all():
            objection = objection or NO_SCORES
        everyone = np.ones(len(units), bool)
        bands: list[tuple[Bools, Row]] = [(everyone, {})]
        if banding := self.banding:
            divider = scores.take(scores.equals("trait", banding.trait) & used)
            if not len(divider.record) or not len(units):
                yield outcome.blank(f"this fit has no scores for {banding.trait}")
                return
            assigned = _bands_of_persons(banding, divider, outcome)[table.record, table["person"] - 1]
            bands = [(assigned == band, {"band": name}) for band, name in enumerate(banding.names())]
        for in_group, group in [(everyone, {}), *outcome.each_group(table["group"])]:
            for in_band, band in bands:
                yield self._compare(outcome, compared.take(in_group & in_band), objection) | group | band

    def _compare(self, outcome: Outcome, compared: Compared, objection: str) -> Row:
        """An estimate that lacks what the metric needs counts as a runaway. An `objection` makes the row blank."""
        pairs, flags, records, units, _ = compared
        # Within one replication a single parameter has no correlation.
        average = self.average or ("pooled" if self.by == "item" else self.usual_average)
        wanted, if_none = self.counted(pairs)
        if len(wanted) and np.isnan(pairs.true).all():
            return outcome.blank(NO_COUNTERPART, average=average)
        if if_none and not wanted.any():
            return outcome.blank(if_none, average=average)
        if objection:
            return outcome.blank(objection, average=average)

        with np.errstate(all="ignore"):
            terms = np.array([np.ones(len(wanted)), *self.terms(pairs)])
        finite = np.isfinite(terms.sum(axis=0))
        if not (wanted & finite).any():
            reason = NOT_ON_SCALE if (flags == Flag.UNSCALED).any() else self.why_no_terms(pairs)
            return outcome.blank(reason, average=average)
        ordinary = wanted & finite & (flags != Flag.RUNAWAY)
        if self.scale is Scale.RATE:
            terms = np.nan_to_num(terms)  # Without an interval, an estimate neither covers the truth nor rejects.

        def summary(with_runaways: bool) -> Summary:
            kept = wanted if with_runaways else ordinary
            its_terms = terms.compress(kept, axis=1)
            if not np.isfinite(its_terms).all():
                return UNDEFINED
            return self.summarise_terms(its_terms, records[kept], units[kept], average)

        reason = self.why_blank
        if outcome.keeps_runaways and not finite[wanted].all():
            reason = SOME_LACK_IT
        elif not outcome.keeps_runaways and not ordinary.any():
            reason = "every estimate is a runaway"
        return outcome.row_with_runaways(summary, int((wanted & ~ordinary).sum()), reason, self.scale, average=average)

    def _tally_rows(self, outcome: Outcome, trait: str) -> Iterator[Row]:
        table, banding = outcome.records.nested("tallies"), self.banding
        chosen = _of_trait(table, trait) & table.equals("bands", banding.key if banding else "")
        ordinary = np.flatnonzero(chosen & outcome.used[table.record] & ~table["with_runaways"])
        # A tally is followed by a second, with the runaway scores in, only if its trait has any.
        everyone = ordinary + np.append(table["with_runaways"], False)[ordinary + 1]
        bands = [{"band": name} for name in self.band_names] or [{}]
        for group in range(len(outcome.fit.groups) + 1):
            for band, label in enumerate(bands):
                inside = (table["group"][ordinary] == group) & (table["band"][ordinary] == band)
                row = self._from_tallies(outcome, table.take(ordinary[inside]), table.take(everyone[inside]))
                yield row | label | outcome.group_label(group)

    def _from_tallies(self, outcome: Outcome, ordinary: Nested, everyone: Nested) -> Row:
        """The same tallies are given without their runaway scores and with them."""
        records, average = ordinary.record, self.tallies_average

        def sums_of(table: Nested) -> Floats:
            # A runaway score has no interval, so only the others can cover the truth.
            return np.array([(ordinary if term == "covered" else table)[term] for term in ("n", *self.tallied)])

        def summary(with_runaways: bool) -> Summary:
            table = everyone if with_runaways else ordinary
            sums = sums_of(table)
            if np.isnan(sums).any():
                return UNDEFINED  # Leaving out only the replications with an undefined sum would bias the rest.
            if average != "by-replication":
                return self.summarise_terms(sums, records, records, average)
            with np.errstate(all="ignore"):
                return monte_carlo.mean_within(self.within_tallies(table, sums), records)

        runaways, reason = int(ordinary["dropped"].sum()), self.why_blank
        if not everyone["n"].any():
            reason = "no person is in this band" if self.by else "the generating model has no such trait"
        elif np.isnan(ordinary["estimate"]).any():
            reason = NO_SCORES
        elif np.isnan(ordinary["error"]).any() and self.scale is not Scale.CORRELATION:
            reason = NOT_ON_SCALE
        elif runaways and not np.isnan(sums_of(ordinary)).any() and np.isnan(sums_of(everyone)).any():
            reason = SOME_LACK_IT
        return outcome.row_with_runaways(summary, runaways, reason, self.scale, average=average)


def _numbered(major: Ints, minor: Ints) -> Ints:
    """Return one number for each pair of labels, in the order of the first and then of the second."""
    return major.astype(np.int64) * (int(minor.max(initial=0)) + 1) + minor


def _split(positions: Ints, labels: Ints) -> list[Ints]:
    """Divide positions by their labels, in the labels' order."""
    order = positions[np.argsort(labels[positions], kind="stable")]
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)


def _of_trait(table: Nested, trait: str) -> Bools:
    return np.array([trait in (name, trait_family(name)) for name in table.words["trait"]], bool)[table["trait"]]


def _bands_of_persons(bands: Bands, scores: Nested, outcome: Outcome) -> Ints:
    """Return each person's band, shaped (records, persons). `scores` are those of the trait that the bands divide."""
    persons, by_record = scores["person"].max(), _bands_by_record(bands, outcome)
    assigned = np.full((len(outcome.records), persons), -1)
    for record, true in zip(scores.record[::persons].tolist(), scores["true"].reshape(-1, persons), strict=True):
        assigned[record] = by_record.get(record, bands).assign(true)
    return assigned


def _bands_by_record(bands: Bands, outcome: Outcome) -> dict[int, Bands]:
    """Return the bands on the scale of each record in which their trait was rescaled."""
    stored = (outcome.stored(need.key) for need in (GENERATED_MEAN, GENERATED_SD))
    origins, units = (table.take(table.equals("part", bands.trait)) for table in stored)
    scales = zip(origins.record.tolist(), origins["value"], units["value"], strict=True)
    return {record: bands.standardised(origin, unit) for record, origin, unit in scales}
