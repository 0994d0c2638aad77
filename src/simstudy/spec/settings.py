"""A cell's settings, which remember what has been read, defaults included."""

from collections.abc import Mapping
from typing import Any

from simstudy.fields import Field


class Settings:
    def __init__(self, given: Mapping[str, Field], origin: Field) -> None:
        self.given, self.origin = given, origin
        self.read: dict[str, Field] = {}

    def take(self, key: str, default: Any = None) -> Field:
        if key in self.given:
            self.read[key] = self.given[key]
        elif default is not None:
            self.read[key] = Field(Field.of(default).value, f"the default {key}", self.origin.place)
        elif key not in self.read:
            self.origin.fail(f"lacks {key}. A study needs at least model, N and J.")
        return self.read[key]

    def __contains__(self, key: str) -> bool:
        return key in self.given
