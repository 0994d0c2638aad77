"""Monte Carlo studies of item response models."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from simstudy.errors import InputError, RunStopped

if TYPE_CHECKING:
    from simstudy.api.analysis import agreement, anova, contrasts, margins
    from simstudy.api.checking import Check, check, save_baseline
    from simstudy.api.contract import ModelCheck, check_model
    from simstudy.api.fitting import Fitted, fit
    from simstudy.api.generating import Generated, generate, models
    from simstudy.api.planning import Plan, plan
    from simstudy.api.replaying import Replay, replay
    from simstudy.api.reports import figure, table, write_report
    from simstudy.api.studies import Results, load, run, status
    from simstudy.plugins.outside import outside
    from simstudy.spec.study import Study

__all__ = [
    "Check",
    "Fitted",
    "Generated",
    "InputError",
    "ModelCheck",
    "Plan",
    "Replay",
    "Results",
    "RunStopped",
    "Study",
    "agreement",
    "anova",
    "check",
    "check_model",
    "contrasts",
    "figure",
    "fit",
    "generate",
    "load",
    "margins",
    "models",
    "outside",
    "plan",
    "replay",
    "run",
    "save_baseline",
    "status",
    "table",
    "write_report",
]

_HOMES = {
    "api.analysis": ("agreement", "anova", "contrasts", "margins"),
    "api.checking": ("Check", "check", "save_baseline"),
    "api.contract": ("ModelCheck", "check_model"),
    "api.fitting": ("Fitted", "fit"),
    "api.generating": ("Generated", "generate", "models"),
    "api.planning": ("Plan", "plan"),
    "api.replaying": ("Replay", "replay"),
    "api.reports": ("figure", "table", "write_report"),
    "api.studies": ("Results", "load", "run", "status"),
    "plugins.outside": ("outside",),
    "spec.study": ("Study",),
}


def __getattr__(name: str) -> Any:
    # NumPy, Numba and pandas take a second to import, which `simstudy --help` should not wait for.
    for home, names in _HOMES.items():
        if name in names:
            globals()[name] = getattr(import_module(f"simstudy.{home}"), name)
            return globals()[name]
    raise AttributeError(f"module 'simstudy' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
