"""Whether a result agrees with a reference, allowing for the Monte Carlo error of both."""

import math
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from simstudy.aggregate.finding import Finding
from simstudy.aggregate.reference import Reference
from simstudy.aggregate.study_findings import is_likelihood
from simstudy.arrays import Floats
from simstudy.metrics import monte_carlo
from simstudy.metrics.catalogue import METRICS
from simstudy.metrics.selection import Selection
from simstudy.metrics.whole_fit import FitRate

FAMILY_WISE = 0.01
EQUIVALENCE = 0.05
"""The level of each of the two one-sided tests by which a result passes."""
MANY_ERRORS = 2.58
"""A row by itself lies beyond Monte Carlo error, at 1%, if it is off by more errors than this."""
GROSS_RATE = 0.4
SIZES = (
    *("rmse", "mse", "mae", "median_absolute_error", "rise", "empirical_se", "mean_se", "model_se", "interval_width"),
    *("rmsea", "m2_rmsea", "srmsr"),
)
PAIRED_SHARE = 0.2
PAIRED_LIKELIHOOD = 0.1
"""On the same data, a likelihood's change means the same whatever its size."""
BOTH_SIDES = "the reference needs as many"
OTHER_DATA = "not paired, since the baseline saw other data"
TOLERANCES = (
    "5% of the reference for the size of an error; 1 for a percentage; otherwise 0.01, or 1% of a reference above 1; "
    "for paired rows a fifth of that, and 0.1 for a likelihood"
)


class Verdict(StrEnum):
    """From the worst to the best."""

    DIFFERS = "differs"
    KNOWN = "known difference"
    INCONCLUSIVE = "inconclusive"
    PASS = "pass"
    NOT_CHECKED = "not checked"


class Statement(StrEnum):
    """What a reference says. Agreement with a point value shows far more than agreement with the others."""

    POINT = "point value"
    RANGE = "range"
    BOUND = "bound"
    TRIVIAL_RATE = "rate of 0 or 1"


class Thresholds(NamedTuple):
    """Sizes of a difference: the largest that does not matter, and one that no check may miss."""

    tolerance: float
    gross: float


class Judgement(NamedTuple):
    verdict: Verdict
    needed: float = math.nan
    """The replications in each cell that would settle it, if the difference stays as it is."""
    remark: str = ""


@dataclass(frozen=True)
class Comparison:
    difference: float
    """From the reference's range, and 0 within it."""
    inside: float
    """The distance to the nearer end of that range, and 0 outside it."""
    our_error: float
    their_error: float
    degrees_of_freedom: float
    replications: float
    tolerance: float
    paired: bool = False
    gross: float = math.inf
    error_if_gross: float = 0
    """A rate's error depends on the rate, so a gross difference may have a larger error than the present one."""

    @property
    def error(self) -> float:
        return math.hypot(self.our_error, self.their_error)

    @property
    def room(self) -> float:
        """How far within the tolerance the result lies."""
        return self.tolerance + self.inside - abs(self.difference)

    @property
    def beyond_error(self) -> bool:
        return abs(self.difference) > MANY_ERRORS * self.error

    @property
    def looks_gross(self) -> bool:
        return self.beyond_error and abs(self.difference) > max(self.gross, self.tolerance)

    def would_show_gross(self, comparisons: int) -> bool:
        """Whether a gross difference would get the verdict `differs`."""
        critical = self._quantile(FAMILY_WISE / 2 / comparisons, 1)
        return bool(critical * np.maximum(self.error, self.error_if_gross) <= max(self.gross, self.tolerance))

    def judge(self, comparisons: int) -> Judgement:
        if math.isnan(self.error):
            return Judgement(Verdict.INCONCLUSIVE, remark="one replication gives no Monte Carlo error")
        level, margin = (
            (EQUIVALENCE, self.room) if self.room >= 0 else (FAMILY_WISE / 2 / comparisons, abs(self.difference))
        )
        if self._quantile(level, 1) * self.error <= margin:
            return Judgement(Verdict.PASS if self.room >= 0 else Verdict.DIFFERS)
        growth = np.geomspace(1.02, 1e7, 800)
        errors = {
            "": np.hypot(self.our_error / np.sqrt(growth), self.their_error),
            BOTH_SIDES: self.error / np.sqrt(growth),
        }
        for remark, error in errors.items():
            settled = growth[self._quantile(level, 1 if self.their_error and not remark else growth) * error <= margin]
            if len(settled):
                needed = math.ceil(self.replications * settled[0])
                return Judgement(Verdict.INCONCLUSIVE, needed, BOTH_SIDES if self.paired else remark)
        return Judgement(Verdict.INCONCLUSIVE, remark="it lies on the edge of the tolerance")

    def _quantile(self, level: float, growth: Floats | int) -> Floats:
        from scipy.special import stdtrit

        return -stdtrit(max(self.degrees_of_freedom, 1) * growth, level)


def compare(ours: Finding, reference: Reference, tolerance: float) -> Comparison:
    """Compare as two independent results. A `tolerance` of NaN stands for the default."""
    nearest = min(max(ours.value, reference.low), reference.high)
    inside = max(0.0, min(ours.value - reference.low, reference.high - ours.value))
    count = ours.n_used / ours.cells
    # A printed value came from a simulation too, but a bound may be a requirement.
    exact = reference.mcse == 0 and math.isnan(reference.replications)
    exact |= all(map(math.isnan, (reference.value, reference.mcse, reference.replications)))
    their_count = math.inf if exact else count if math.isnan(reference.replications) else reference.replications
    errors = ours.mcse, ours.mcse * math.sqrt(count / their_count)
    freedom, error_if_gross = ours.degrees_of_freedom, 0.0
    if _is_rate(ours, reference) and 0 <= nearest <= 1:
        theirs = nearest, reference.mcse, their_count * ours.cells
        errors = _rate_errors(ours, ours.value, *theirs)
        error_if_gross = math.hypot(*_rate_errors(ours, nearest + math.copysign(GROSS_RATE, 0.5 - nearest), *theirs))
        if reference.mcse > 0 and math.isnan(reference.replications):
            errors = errors[0], reference.mcse
    elif reference.mcse > 0:
        errors = ours.mcse, reference.mcse
        spread = errors[0] ** 4 / max(freedom, 1) + errors[1] ** 4 / max(their_count * ours.cells - 1, 1)
        freedom = math.hypot(*errors) ** 4 / spread
    if math.isclose(ours.value, reference.value) and math.isclose(ours.mcse, reference.mcse):
        errors, error_if_gross = (0.0, 0.0), 0.0  # The reference is this very run.
    thresholds = _thresholds(ours, reference, min(reference.low, reference.high, key=lambda end: abs(end - ours.value)))
    if math.isnan(tolerance):
        tolerance = thresholds.tolerance
    return Comparison(
        ours.value - nearest,
        inside,
        *errors,
        freedom,
        count,
        tolerance,
        gross=thresholds.gross,
        error_if_gross=error_if_gross,
    )


def compare_paired(ours: Finding, hashes: dict[int, int], reference: Reference, tolerance: float) -> Comparison | None:
    """Compare replication by replication, or return None if the baseline saw other data."""
    known = hashes.keys() & reference.hashes.keys()
    unlike = [number - 1 for number in known if hashes[number] != reference.hashes[number]]
    # Last digits differ between machines, which may change a response in a rare data set.
    if reference.by_replication is None or 2 * len(unlike) >= len(known):
        return None
    length = min(len(ours.by_replication), len(reference.by_replication))
    differences = ours.by_replication[:length] - reference.by_replication[:length]
    differences[np.abs(differences) <= 10.0 ** (1 - held_digits(ours)) * np.abs(reference.by_replication[:length])] = 0
    differences[[place for place in unlike if place < length]] = np.nan
    mean = monte_carlo.mean(differences)
    if not mean.replications:
        return None
    thresholds, count = _thresholds(ours, reference, reference.value), mean.replications
    if math.isnan(tolerance) and is_likelihood(ours.labels["metric"]):
        tolerance = PAIRED_LIKELIHOOD
    elif math.isnan(tolerance):
        tolerance = PAIRED_SHARE * thresholds.tolerance
    return Comparison(mean.value, 0, mean.mcse, 0, count - 1, count, tolerance, paired=True, gross=thresholds.gross)


def statement(ours: Finding, reference: Reference) -> Statement:
    low, high = reference.within or (reference.low, reference.high)
    if reference.within or math.isnan(reference.value):
        return Statement.RANGE if math.isfinite(high - low) else Statement.BOUND
    probability = _is_rate(ours, reference) or str(ours.labels["metric"]).endswith("_p")
    return Statement.TRIVIAL_RATE if probability and reference.value in (0, 1) else Statement.POINT


def held_digits(finding: Finding) -> int:
    """Return the significant digits to which a baseline holds each replication's value."""
    return 9 if is_likelihood(finding.labels["metric"]) else 6


def _thresholds(ours: Finding, reference: Reference, size: float) -> Thresholds:
    if reference.query.versus and reference.query.contrast == "percent":
        return Thresholds(1, 20)
    if ours.labels["metric"] in SIZES and _is_plain(reference):
        return Thresholds(0.05 * abs(size), 0.5 * abs(size))
    unit = max(1, abs(size))
    return Thresholds(0.01 * unit, GROSS_RATE if _is_rate(ours, reference) else 0.2 * unit)


def _is_plain(reference: Reference) -> bool:
    return not reference.query.versus and "anova" not in reference.written and not reference.within


def _is_one_trial(ours: Finding) -> bool:
    return isinstance(METRICS.get(str(ours.labels["metric"])), FitRate | Selection)


def _is_rate(ours: Finding, reference: Reference) -> bool:
    metric = str(ours.labels["metric"])
    named = _is_one_trial(ours) or metric.endswith("_rate") or metric in ("coverage", "power")
    return bool(reference.within) or (named and _is_plain(reference))


def _rate_errors(
    ours: Finding, our_rate: float, theirs: float, their_mcse: float, their_count: float
) -> tuple[float, float]:
    """Take both errors at the pooled rate, as a score test does, since a rate of 0 or 1 shows no error of its own."""
    sides = [(ours.value, ours.mcse, ours.n_used), (theirs, their_mcse, their_count)]
    # A replication with many trials, one for each item, varies less than a single trial does.
    shares = [mcse**2 * count / (rate * (1 - rate)) for rate, mcse, count in sides if mcse > 0 and 0 < rate < 1]
    if ours.cells > 1 and math.isnan(their_mcse) and _is_one_trial(ours):
        shares = []  # Cells at 0 and 1 have a mean with no error, but the reference's cells may lie between.
    pooled = theirs + (our_rate - theirs) * ours.n_used / (ours.n_used + their_count)
    variance = min(max(shares, default=1), 1) * max(pooled * (1 - pooled), 0)
    return math.sqrt(variance / ours.n_used), math.sqrt(variance / their_count)
