"""The keys that `conditions` may have."""

from collections.abc import Iterable
from functools import cache

from simstudy.errors import suggest
from simstudy.fields import Field
from simstudy.model import MODELS
from simstudy.spec.items import ITEM_SETTINGS

VIOLATION_KEYS = ("local_dependence", "testlets", "omission_rate", "omission_slope", "not_reached", "careless", "step")
GENERAL_KEYS = ("model", "N", "J", "theta", "xi", "eta", "parameters", "booklets", "spread", *VIOLATION_KEYS)


@cache
def built_in_settings() -> tuple[str, ...]:
    return (*ITEM_SETTINGS, *(key for model in MODELS.values() for key in model().settings))


@cache
def built_in_keys() -> tuple[str, ...]:
    keys = [*GENERAL_KEYS, *built_in_settings()]
    for model in (kind() for kind in MODELS.values()):
        keys += [*model.defaults(), *model.alternatives, *model.alternatives.values()]
    return tuple(dict.fromkeys(keys))


class Keys:
    def __init__(self, own: Iterable[str] = (), built_in: bool = True) -> None:
        """`own` are the names that users' models or functions bring."""
        self._built_in = built_in
        self._by_lower_case = {key.lower(): key for key in (*(built_in_keys() if built_in else ()), *own)}

    def standard(self, written: str) -> str | None:
        """Return the key that `written` names in any letter case, or None."""
        lower = written.lower()
        if lower in self._by_lower_case or not self._built_in:
            return self._by_lower_case.get(lower)
        return lower if any(kind().takes(lower) for kind in MODELS.values()) else None

    def require(self, written: str, field: Field) -> str:
        return self.standard(written) or field.fail(
            f"is not a setting. {suggest(written, self._by_lower_case.values())}"
        )
