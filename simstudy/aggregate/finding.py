"""One result with its Monte Carlo error, and the margins and contrasts of results."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from simstudy.arrays import Floats
from simstudy.metrics import monte_carlo
from simstudy.metrics.intervals import Scale, interval, needs_interval
from simstudy.metrics.outcome import Outcome, Row
from simstudy.runs.store.manifest import StoredCell
from simstudy.spec.query import IDENTITY, Labels

_STATED = ("value", "mcse", "n_used", "n_attempted", "n_dropped", "n_runaway", "ci_low", "ci_high", "note")
_COUNTS = ("n_used", "n_attempted", "n_dropped", "n_runaway", "cells")


@dataclass(frozen=True, eq=False)
class Finding:
    labels: Labels
    """Its factors' levels and each of IDENTITY, which is empty where it does not apply."""
    value: float
    mcse: float
    n_used: int
    n_attempted: int
    n_dropped: int
    note: str
    shares: dict[str, Floats]
    """For each condition's data, every replication's share in the error. Their squares add up to mcse squared."""
    by_replication: Floats = field(default_factory=lambda: np.empty(0))
    """For one cell: the metric within each replication from the first, or NaN."""
    cells: int = 1
    n_runaway: int = 0
    without_runaways: Finding | None = None
    """The same result without its runaway estimates, if it has any."""
    scale: Scale = Scale.ANY
    ci_low: float = math.nan
    ci_high: float = math.nan

    @classmethod
    def from_row(cls, row: Row, cell: StoredCell, outcome: Outcome) -> Finding:
        summary, places = row["summary"], outcome.records.scalars["replication"] - 1
        by_replication, shares = np.full(places.max(initial=-1) + 1, np.nan), np.zeros(places.max(initial=-1) + 1)
        by_replication[places[: len(summary.by_replication)]] = summary.by_replication
        shares[places[: len(summary.influence)]] = summary.shares
        labels = cell.levels | {
            key: "" if row.get(key) is None else row[key] for key in IDENTITY if key not in cell.levels
        }
        without = None
        if "without" in row:
            beside = labels | outcome.row(row["without"], "every estimate is a runaway", row["scale"])
            without = cls.from_row(beside, cell, outcome)
        stated = {key: row[key] for key in _STATED}
        return cls(
            labels,
            shares={cell.data: shares},
            by_replication=by_replication,
            without_runaways=without,
            scale=row["scale"],
            **stated,
        )

    @property
    def needs_interval(self) -> bool:
        return needs_interval(self.mcse, self.ci_low, self.ci_high)

    @property
    def has_value(self) -> bool:
        """Whether there is something to show, if only without the runaways."""
        return not self.blank or not (self.without_runaways or self).blank

    @property
    def blank(self) -> bool:
        return math.isnan(self.value)

    @property
    def degrees_of_freedom(self) -> float:
        """Those of the error, by Satterthwaite's rule over the independent conditions."""
        variances = np.array([shares @ shares for shares in self.shares.values()])
        conditions = variances.sum() ** 2 / (variances @ variances) if variances @ variances > 0 else 1
        return float((self.n_used / self.cells - 1) * conditions)

    def blanked(self, reason: str) -> Finding:
        nothing: Row = dict.fromkeys(("value", "mcse", "ci_low", "ci_high"), math.nan)
        return replace(
            self, n_used=0, note=reason, shares={}, by_replication=np.empty(0), without_runaways=None, **nothing
        )

    def with_interval(self, scale: Scale) -> Finding:
        influence = np.concatenate([[], *self.shares.values()])
        low, high = interval(scale, self.value, self.mcse, influence, self.n_used, self.degrees_of_freedom)
        return replace(self, scale=scale, ci_low=low, ci_high=high)

    def row(self) -> Row:
        without = self.without_runaways
        beside = {f"{key}_without_runaways": getattr(without, key, math.nan) for key in ("value", "mcse")}
        return self.labels | {name: getattr(self, name) for name in _STATED} | beside


def margin(parts: Sequence[Finding]) -> Finding:
    """Average over cells, each with the same weight. Leaving a blank cell out would move the mean unseen."""
    if len(parts) == 1:
        return parts[0]
    labels = {key: label for key, label in parts[0].labels.items() if all(p.labels[key] == label for p in parts)}
    counts: Row = {key: sum(getattr(part, key) for part in parts) for key in _COUNTS}
    mean = _combine(parts, [1 / len(parts)] * len(parts), float(np.mean([part.value for part in parts])))
    mean = replace(mean, labels=labels, by_replication=np.empty(0), **counts).with_interval(mean.scale)
    if blanks := [part.note for part in parts if part.blank]:
        mean = mean.blanked(blanks[0] if len(blanks) == len(parts) else f"{blanks[0]} in some of the cells averaged")
    return replace(mean, without_runaways=margin(without) if (without := _without_runaways(parts)) else None)


def contrast(first: Finding, second: Finding, kind: str) -> Finding:
    """Return first - second, the same as a percentage of |second|, or first / second; errors by the delta method."""
    without = _without_runaways([first, second])
    return replace(
        _contrast(first, second, kind),
        n_dropped=first.n_dropped + second.n_dropped,
        n_runaway=first.n_runaway + second.n_runaway,
        without_runaways=_contrast(without[0], without[1], kind) if without else None,
    )


def _without_runaways(parts: Sequence[Finding]) -> list[Finding]:
    """Return the parts without their runaways, or nothing if none has any."""
    return [part.without_runaways or part for part in parts] if any(part.without_runaways for part in parts) else []


def _contrast(first: Finding, second: Finding, kind: str) -> Finding:
    if first.blank or second.blank:
        return first.blanked(first.note if first.blank else second.note)
    x, y = first.value, second.value
    if kind == "difference":
        value, weights = x - y, [1.0, -1.0]
    elif y == 0:
        return first.blanked("the value that it is compared with is 0")
    elif kind == "ratio":
        value, weights = x / y, [1 / y, -x / y**2]
    else:
        value, weights = 100 * (x - y) / abs(y), [100 / abs(y), -100 * x / (y * abs(y))]
    paired = kind == "difference" and first.shares.keys() == second.shares.keys()
    length = min(len(first.by_replication), len(second.by_replication)) if paired else 0
    result = replace(
        _combine([first, second], weights, value),
        n_used=min(first.n_used, second.n_used),
        by_replication=first.by_replication[:length] - second.by_replication[:length],
    ).with_interval(Scale.ANY)
    # A rate of 0 or 1 has no error to pass on, so its interval is added in squares (Newcombe, 1998).
    below, above = value - result.ci_low, result.ci_high - value
    for side, weight in zip((first, second), weights, strict=True):
        if side.mcse == 0:
            down, up = sorted([weight * (side.ci_low - side.value), weight * (side.ci_high - side.value)])
            below, above = math.hypot(below, down), math.hypot(above, up)
    return replace(result, ci_low=value - below, ci_high=value + above)


def correlation(firsts: Sequence[Finding], seconds: Sequence[Finding]) -> Finding:
    """Correlate two results over the data sets of some cells. The error is the delta method's, with cells fixed."""
    whole, other = margin(firsts), margin(seconds)
    if whole.blank or other.blank:
        return whole.blanked(whole.note if whole.blank else other.note)
    if any(first.shares.keys() != second.shares.keys() for first, second in zip(firsts, seconds, strict=True)):
        return whole.blanked("the two sides rest on different data sets")
    pairs = np.full((2, len(firsts), max(len(part.by_replication) for part in (*firsts, *seconds))), np.nan)
    for side, parts in zip(pairs, (firsts, seconds), strict=True):
        for row, part in zip(side, parts, strict=True):
            row[: len(part.by_replication)] = part.by_replication
    both = np.isfinite(pairs).all(axis=0)
    count = int(both.sum())
    if count < 3 or not np.ptp(pairs[:, both], axis=1).all():
        return whole.blanked("a side does not vary between data sets")
    x, y = (np.where(both, (side - side[both].mean()) / side[both].std(), 0) for side in pairs)
    value = float((x * y).sum() / count)
    shares = (x * y - value * (x * x + y * y) / 2) / count
    shares -= both * (shares.sum(axis=1) / np.maximum(both.sum(axis=1), 1))[:, None]
    by_data = {data: of_cell for first, of_cell in zip(firsts, shares, strict=True) for data in first.shares}
    found = replace(
        whole, value=value, mcse=float(np.linalg.norm(shares)), shares=by_data, by_replication=np.empty(0), n_used=count
    )
    return replace(found, without_runaways=None).with_interval(Scale.CORRELATION)


def share_within(finding: Finding, low: float, high: float) -> Finding:
    """Return the share of one cell's replications whose own value lies in a range."""
    if finding.blank or np.isnan(finding.by_replication).all():
        return finding.blanked(finding.note if finding.blank else "it has no value within a replication")
    values = finding.by_replication
    share = monte_carlo.rate(np.where(np.isnan(values), np.nan, (low <= values) & (values <= high)))
    shares = dict.fromkeys(finding.shares, share.influence)
    found = replace(
        finding,
        value=share.value,
        mcse=share.mcse,
        n_used=share.replications,
        shares=shares,
        by_replication=share.by_replication,
    )
    return replace(found, without_runaways=None).with_interval(Scale.RATE)


def _combine(parts: Sequence[Finding], weights: Sequence[float], value: float) -> Finding:
    """Shares add within a replication of the same data, so that paired results get the error of their pairing."""
    shares: dict[str, Floats] = {}
    for part, weight in zip(parts, weights, strict=True):
        for data, of_part in part.shares.items():
            earlier = shares.get(data, np.zeros(0))
            shares[data] = np.zeros(max(len(earlier), len(of_part)))
            shares[data][: len(earlier)] = earlier
            shares[data][: len(of_part)] += weight * of_part
    known = not any(math.isnan(part.mcse) for part in parts)
    mcse = math.sqrt(sum(of_data @ of_data for of_data in shares.values())) if known else math.nan
    return replace(parts[0], value=value, mcse=mcse, shares=shares)
