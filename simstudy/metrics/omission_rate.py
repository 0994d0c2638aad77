"""The share of responses that were omitted."""

from collections.abc import Iterable
from dataclasses import dataclass

from simstudy.arrays import MISSING
from simstudy.metrics.intervals import Scale
from simstudy.metrics.need import Statistic, Values
from simstudy.metrics.trial import Trial


@dataclass(frozen=True)
class OmissionRate(Statistic):
    """Where omitting is a category, the share of the responses given that fall in it; otherwise the share missing."""

    name = "omission_rate"
    scale = Scale.SIZE
    why_blank = "there are no data"

    def measure(self, trial: Trial) -> Iterable[Values]:
        data = trial.truth.sample.data
        missing = data.responses == MISSING
        omitted = data.responses[~missing] == 0 if data.items[0].format.codes_omissions else missing
        yield Values(float(omitted.mean()))
