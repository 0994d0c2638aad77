"""A cell's settings, which remember what has been read, defaults included."""

from collections.abc import Mapping
from typing import Any

from simstudy.fields import Field
from simstudy.spec.conventions import check_capitals, way_out_of_unused


class Settings:
    def __init__(self, given: Mapping[str, Field], origin: Field, outer: "Settings | None" = None) -> None:
        check_capitals(given)
        self.given, self.origin, self._outer = given, origin, outer
        self.read: dict[str, Field] = {}

    def take(self, key: str, default: Any = None) -> Field:
        if key in self.given:
            self.read[key] = self.given[key]
        elif self._outer and key in self._outer:
            self.read[key] = self._outer.take(key)
        elif default is not None:
            self.read[key] = Field(Field.of(default).value, f"the default {key}", self.origin.place)
        elif key not in self.read:
            self.origin.fail(f"lacks {key}. A study needs at least model, N and J.")
        return self.read[key]

    def __contains__(self, key: str) -> bool:
        return key in self.given or (self._outer is not None and key in self._outer)

    def forget(self, key: str) -> None:
        """Count a setting as unread, since it turned out not to apply."""
        if self._outer and key not in self.given:
            self._outer.forget(key)
        self.read.pop(key, None)

    def peek(self, key: str) -> Field:
        """Return a setting without counting it as read."""
        return self._outer.peek(key) if self._outer and key not in self.given else self.given[key]

    def within(self, own: Mapping[str, Field]) -> "Settings":
        """Return the settings of a part of the test, whose `own` go before these."""
        return Settings(own, self.origin, self)

    def refuse_unread(self, model: str) -> None:
        for key in (key for key in self.given if key not in self.read and key != "model"):
            self.given[key].fail(f"does not apply to {model}. {way_out_of_unused(self.given[key])}")
