"""A test whose items follow different models of one trait."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from simstudy.arrays import Ints
from simstudy.model.contract import ItemSet, Model
from simstudy.model.items import Item


@dataclass(frozen=True)
class Mixed(Model):
    summary = "Several item models in one test"
    members: tuple[Model, ...]
    pattern: tuple[int, ...]
    """Each item's member, recycled."""
    name: ClassVar[Any] = property(lambda self: "+".join(dict.fromkeys(member.name for member in self.members)))
    codes: ClassVar[Any] = property(lambda self: tuple(code for member in self.members for code in member.codes))

    def sections(self, items: int) -> list[tuple[Model, Ints]]:
        owners = np.resize(self.pattern, items)
        return [(member, np.flatnonzero(owners == number)) for number, member in enumerate(self.members)]

    def item_set(self, items: Sequence[Item]) -> ItemSet:
        raise NotImplementedError("Each section has its own response function.")

    def item(self, **described: Any) -> Item:
        raise NotImplementedError("Each section describes its own items.")

    def defaults(self) -> dict[str, Any]:
        return {name: default for member in self.members for name, default in member.defaults().items()}

    def priors(self, method: str) -> dict[str, Any]:
        """A prior is on a name, so it is a default only if every member with that parameter has the same."""
        priors: dict[str, Any] = {}
        for name in self.defaults():
            own = [member.priors(method).get(name) for member in self.members if name in member.defaults()]
            priors |= {name: own[0]} if own[0] and own.count(own[0]) == len(own) else {}
        return priors

    def for_items(self, items: Sequence[Item]) -> Self:
        sections = self.sections(len(items))
        members = (member.for_items([items[n] for n in own]) if len(own) else member for member, own in sections)
        return replace(self, members=tuple(members))

    def design_objection(self, items: Sequence[Item]) -> str | None:
        if len(self.pattern) > len(items):
            return f"lists the models of {len(self.pattern)} items, but there are {len(items)}"
        return "can mix only models of one trait" if any(len(m.traits) > 1 for m in self.members) else None

    def content(self) -> dict[str, Any]:
        return {"model": self.name, "members": [member.content() for member in self.members], "pattern": self.pattern}
