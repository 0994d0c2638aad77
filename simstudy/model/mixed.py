"""A test whose items follow different models of one trait."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from simstudy.arrays import Ints
from simstudy.model.contract import Model
from simstudy.model.items import Item
from simstudy.model.testlets import Structured, TakesTestlets


@dataclass(frozen=True)
class Mixed(Structured):
    summary = "Several item models in one test"
    members: tuple[Model, ...]
    pattern: tuple[int, ...]
    """Each item's member, recycled."""
    name: ClassVar[Any] = property(lambda self: "+".join(dict.fromkeys(member.name for member in self.members)))

    @property
    def in_logits(self) -> bool:
        return any(member.in_logits for member in self.members)

    def sections(self, items: int) -> list[tuple[Model, Ints]]:
        owners = np.resize(self.pattern, items)
        return [
            (self._with_structure(member), np.flatnonzero(owners == number))
            for number, member in enumerate(self.members)
        ]

    def defaults(self) -> dict[str, Any]:
        of_members = {name: default for member in self.members for name, default in member.defaults().items()}
        return of_members | self.structure_defaults()

    def priors(self, method: str) -> dict[str, Any]:
        """A prior is on a name, so it is a default only if every member with that parameter has the same."""
        priors: dict[str, Any] = {}
        for name in dict.fromkeys(name for member in self.members for name in member.defaults()):
            first, *others = (member.priors(method).get(name) for member in self.members if name in member.defaults())
            if first and all(other == first for other in others):
                priors[name] = first
        for member in self.members:
            of_trait = member.distribution().columns
            priors |= {name: prior for name, prior in member.priors(method).items() if name in of_trait}
        return priors

    def for_items(self, items: Sequence[Item]) -> Self:
        members = []
        for member, (_, numbers) in zip(self.members, self.sections(len(items)), strict=True):
            members.append(member.for_items([items[number] for number in numbers]) if len(numbers) else member)
        return replace(self, members=tuple(members))

    def design_objection(self, items: Sequence[Item]) -> str | None:
        if len(self.pattern) > len(items):
            return f"lists the models of {len(self.pattern)} items, but there are {len(items)}"
        if any(len(member.traits) > 1 for member in self.members):
            return "can mix only models of one trait"
        if self.testlets and (others := [m.name for m in self.members if not isinstance(m, TakesTestlets)]):
            return f"cannot have a structure, since {others[0]} takes none"
        return super().design_objection(items)

    def content(self) -> dict[str, Any]:
        return super().content() | {"members": [member.content() for member in self.members], "pattern": self.pattern}

    def _with_structure(self, member: Model) -> Model:
        if self.testlets and isinstance(member, TakesTestlets):
            return replace(member, structure=self.structure, testlets=self.testlets)
        return member
