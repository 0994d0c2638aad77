"""The share of responses that were omitted."""

from collections.abc import Iterable
from dataclasses import dataclass

from simstudy.arrays import MISSING
from simstudy.metrics.intervals import Scale
from simstudy.metrics.need import Statistic, Values
from simstudy.metrics.trial import Trial
from simstudy.sparse import categories_of


@dataclass(frozen=True)
class OmissionRate(Statistic):
    """Where omitting is a category, the share of the responses given that fall in it; otherwise the share missing."""

    name = "omission_rate"
    scale = Scale.SIZE
    why_blank = "there are no data"

    def measure(self, trial: Trial) -> Iterable[Values]:
        data = trial.truth.sample.data
        categories = categories_of(data.stored)
        given = categories[categories != MISSING]
        if data.items[0].format.codes_omissions:
            yield Values(float((given == 0).mean()))
        else:
            yield Values((data.stored.size - len(given)) / data.stored.size)
