"""One condition's generating values, and the data of each replication."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.random import Generator

from simstudy.arrays import MISSING, Floats, Responses
from simstudy.model.contract import Item, Model
from simstudy.model.form import Form, form_of
from simstudy.simulate.truth import draw_item_values
from simstudy.simulate.values import Listed, Value
from simstudy.streams import fingerprint, stream


@dataclass(frozen=True, eq=False)
class Sample:
    form: Form
    values: Floats
    theta: Floats
    """Shaped (persons, traits)."""
    responses: Responses


@dataclass(frozen=True, eq=False)
class Condition:
    """Everything that decides a cell's data, with defaults filled in."""

    model: Model
    persons: int
    items: int
    item_settings: dict[str, Listed]
    parameters: dict[str, Value]
    theta: Value
    omission_rate: float
    seed: int
    truth: str

    def content(self) -> dict[str, Any]:
        """Return what the random streams are keyed by. A setting that changes nothing is left out."""
        content = self._item_content() | self._person_content() | {"truth": self.truth}
        return content | ({"omission_rate": self.omission_rate} if self.omission_rate else {})

    @cached_property
    def key(self) -> str:
        return fingerprint(self.content())

    @cached_property
    def population(self) -> tuple[Floats, Floats]:
        """The mean and SD of each trait."""
        mean, sd = self.theta.moments(self.persons)
        traits = len(self.model.traits)
        return np.broadcast_to(mean, traits).astype(float), np.broadcast_to(sd, traits).astype(float)

    def draw_design(self, replication: int) -> tuple[Item, ...]:
        return self._describe_items(self._item_stream(replication))

    def draw_items(self, replication: int) -> tuple[Form, Floats]:
        rng = self._item_stream(replication)
        form = form_of(self.model, self._describe_items(rng))
        return form, draw_item_values(form, self.parameters, rng)

    def draw(self, replication: int) -> Sample:
        form, values = self.draw_items(replication)
        if self.truth == "fixed":
            rng = stream(self._fixed_keys[1], 0, "persons")
        else:
            rng = stream(self.key, replication, "persons")
        theta = self.theta.draw(rng, np.full(self.persons, len(self.model.traits)))
        responses = draw_responses(form, values, theta, stream(self.key, replication, "responses"))
        if self.omission_rate:
            omitted = stream(self.key, replication, "omissions").random(responses.shape) < self.omission_rate
            responses[omitted] = MISSING
        return Sample(form, values, theta, responses)

    def _item_stream(self, replication: int) -> Generator:
        if self.truth == "redraw":
            return stream(self.key, replication, "items")
        return stream(self._fixed_keys[0], 0, "items")

    def _describe_items(self, rng: Generator) -> tuple[Item, ...]:
        columns = [setting.pick(rng, self.items) for setting in self.item_settings.values()]
        rows = list(zip(*columns, strict=True)) or [()] * self.items
        unset = dict.fromkeys(self.model.item_settings)
        made = {row: self.model.item(**unset | dict(zip(self.item_settings, row, strict=True))) for row in set(rows)}
        return tuple(made[row] for row in rows)

    def _item_content(self) -> dict[str, Any]:
        given = {name: value.content() for name, value in (self.item_settings | self.parameters).items()}
        return {"seed": self.seed, "J": self.items} | self.model.content() | given

    def _person_content(self) -> dict[str, Any]:
        return {"seed": self.seed, "N": self.persons, "theta": self.theta.content()}

    @cached_property
    def _fixed_keys(self) -> tuple[str, str]:
        return fingerprint(self._item_content()), fingerprint(self._person_content())


def draw_responses(form: Form, values: Floats, theta: Floats, rng: Generator) -> Responses:
    responses = np.empty((len(theta), len(form.items)), np.int32)
    uniforms = rng.random((len(form.items), len(theta)))
    for part, persons, table in form.person_tables(values, theta):
        remaining = uniforms[part.items, persons]
        chosen = np.zeros(remaining.shape, np.int32)
        for category in range(part.block.categories - 1):
            remaining -= table[:, category]
            chosen += remaining >= 0
        responses[persons, part.items] = chosen.T
    return responses
