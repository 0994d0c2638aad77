"""What a spec gives for one cell, with a memory of what has been read, so that an idle key can be refused."""

from collections.abc import Mapping
from typing import Any

from simstudy.fields import Field
from simstudy.model.notation import check_capitals, way_out_of_unused
from simstudy.spec.keys import GENERAL_KEYS


class CellSettings:
    def __init__(self, given: Mapping[str, Field], origin: Field, outer: "CellSettings | None" = None) -> None:
        check_capitals(given)
        self.given, self.origin, self._outer = given, origin, outer
        self.read: dict[str, Field] = {}

    def __contains__(self, key: str) -> bool:
        return key in self.given or (self._outer is not None and key in self._outer)

    def value(self, key: str) -> Any:
        """Read one of `GENERAL_KEYS` by its declaration. It is None if it is not given and has no default."""
        declared = GENERAL_KEYS[key]
        if key not in self and declared.default is None:
            return None
        return declared.read(self.take(key, declared.default))

    def take(self, key: str, default: Any = None) -> Field:
        """Return a setting as it is written, or else `default`."""
        if key in self.given:
            self.read[key] = self.given[key]
        elif self._outer and key in self._outer:
            self.read[key] = self._outer.take(key)
        elif default is not None:
            self.read[key] = Field(Field.of(default).value, f"the default {key}", self.origin.place)
        elif key not in self.read:
            self.origin.fail(f"lacks {key}. A study needs at least model, N and J.")
        return self.read[key]

    def peek(self, key: str) -> Field:
        """Return a setting without counting it as read."""
        return self._outer.peek(key) if self._outer and key not in self.given else self.given[key]

    def forget(self, key: str) -> None:
        """Count a setting as unread, since it turned out not to apply."""
        if self._outer and key not in self.given:
            self._outer.forget(key)
        self.read.pop(key, None)

    def within(self, inner: Mapping[str, Field]) -> "CellSettings":
        """Return the settings of a part of the test or of the persons, whose `inner` ones go before these."""
        return CellSettings(inner, self.origin, self)

    def refuse_unread(self, model: str) -> None:
        for key, field in self.given.items():
            if key not in self.read and key != "model":
                field.fail(f"does not apply to {model}. {way_out_of_unused(field)}")
