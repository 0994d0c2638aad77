"""Every metric and need by name, and how each is read back from a manifest."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from simstudy.diagnose.catalogue import DIAGNOSTICS
from simstudy.diagnose.dif.statistics import DIF_STATISTICS
from simstudy.metrics.diagnostics import diagnostic
from simstudy.metrics.dif import DifStatistic
from simstudy.metrics.means import REJECTION_RATES, Mean, Rejections
from simstudy.metrics.metric import Metric
from simstudy.metrics.need import Estimand, Need, Statistic
from simstudy.metrics.recovery import Recovery
from simstudy.metrics.users import ReturnedPValues, UsersMetric, UsersStatistic
from simstudy.registry import discover

NEEDS: dict[str, Need] = {name: diagnostic(name) for name in DIAGNOSTICS}
NEEDS |= {name: DifStatistic(called=name) for name in DIF_STATISTICS}
NEEDS |= {name: need() for name, need in discover("simstudy.metrics", Need).items()}
ESTIMANDS = {name: need for name, need in NEEDS.items() if isinstance(need, Estimand)}
_STATISTICS = {name: need for name, need in NEEDS.items() if isinstance(need, Statistic)}
USERS_TEST = ReturnedPValues.name
TESTS = {
    name.removesuffix("_p"): each for name, each in _STATISTICS.items() if name.endswith("_p") or name == USERS_TEST
}

METRICS: dict[str, Metric] = {name: metric() for name, metric in discover("simstudy.metrics", Metric).items()}
"""Each at its default settings. The rejection rates of `TESTS` come besides."""
METRICS |= {name: Mean(each) for name, each in _STATISTICS.items() if name not in (USERS_TEST, UsersStatistic.name)}
METRIC_NAMES = tuple(dict.fromkeys([*METRICS, *REJECTION_RATES]))
RECOVERY = {name: metric for name, metric in METRICS.items() if isinstance(metric, Recovery)}


@dataclass(frozen=True)
class _Unknown(Statistic):
    """Another version's statistic. Its stored values can still be summarised."""

    called: str = ""
    given: tuple[tuple[str, Any], ...] = ()

    @property
    def name(self) -> str:
        return self.called

    def changed(self) -> dict[str, Any]:
        return dict(self.given)


def restore_need(stored: Mapping[str, Any]) -> Need:
    settings = _with_tuples(stored)
    name = settings.pop("name")
    return NEEDS[name].changing(settings) if name in NEEDS else _Unknown(name, tuple(settings.items()))


def restore_metric(stored: Mapping[str, Any]) -> Metric:
    settings = _with_tuples(stored)
    name, test = settings.pop("metric"), settings.pop("test", None)
    metric: Metric
    if "function" in settings:
        metric = UsersMetric(
            UsersStatistic(settings.pop("function")), label=name, arguments=settings.pop("settings", "")
        )
    elif test:
        metric = Rejections(TESTS.get(test) or _Unknown(f"{test}_p"), rate=name)
    else:
        metric = METRICS.get(name) or Mean(_Unknown(name))
    metric = metric.changing(settings)
    return metric.changing({"spelled": tuple(key for key in settings if key not in metric.changed())})


def _with_tuples(stored: Mapping[str, Any]) -> dict[str, Any]:
    def frozen(value: Any) -> Any:
        return tuple(map(frozen, value)) if isinstance(value, list) else value

    return {key: frozen(value) for key, value in stored.items()}
