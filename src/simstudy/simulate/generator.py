"""One condition's generating values, and the data of each replication."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.random import Generator

from simstudy.arrays import MISSING, Floats, Responses
from simstudy.model.contract import Model
from simstudy.model.form import Form, form_of, table_pieces
from simstudy.model.items import Item
from simstudy.simulate.booklets import Booklets
from simstudy.simulate.omission_rate import DRAWS, solve_shift
from simstudy.simulate.spread import Spread
from simstudy.simulate.traits import Traits
from simstudy.simulate.truth import draw_item_values
from simstudy.simulate.values import Listed, Value
from simstudy.streams import fingerprint, stream

_SHIFTS: dict[str, float] = {}


@dataclass(frozen=True, eq=False)
class Sample:
    form: Form
    values: Floats
    theta: Floats
    """Shaped (persons, traits)."""
    responses: Responses
    spread: Spread | None = None

    @property
    def items(self) -> tuple[Item, ...]:
        """As the responses show them."""
        return self.spread.items if self.spread else self.form.items


@dataclass(frozen=True, eq=False)
class Condition:
    """Everything that decides a cell's data, with defaults filled in."""

    model: Model
    persons: int
    items: int
    item_settings: dict[str, Listed]
    parameters: dict[str, Value]
    traits: Traits
    omission_rate: float
    seed: int
    truth: str
    booklets: Booklets | None = None
    spread: tuple[Model, str] | None = None
    """If the model describes only scores: a model that describes the items, and how scores are spread."""

    def content(self) -> dict[str, Any]:
        """Return what the random streams are keyed by. A setting that changes nothing is left out."""
        optional = {"omission_rate": self.omission_rate, "booklets": self.booklets and vars(self.booklets)}
        given = {key: value for key, value in optional.items() if value}
        return self._item_content() | self._person_content() | {"truth": self.truth} | given

    @cached_property
    def key(self) -> str:
        return fingerprint(self.content())

    @cached_property
    def population(self) -> tuple[Floats, Floats, Floats]:
        """The traits' means, SDs and correlation matrix."""
        return self.traits.moments(self.persons)

    def draw_design(self, replication: int) -> tuple[Item, ...]:
        """Return the items as the responses show them."""
        return self._describe_items(self._item_stream(replication))

    def draw_items(self, replication: int) -> tuple[Form, Floats, Spread | None]:
        form, values, spread = self._draw_items(self._item_stream(replication))
        if self.omission_rate and self.model.omission_parameter:
            values[form.labels.name == self.model.omission_parameter] += self.omission_shift
        return form, values, spread

    def draw(self, replication: int) -> Sample:
        form, values, spread = self.draw_items(replication)
        if self.truth == "fixed":
            rng = stream(self._fixed_keys[1], 0, "persons")
        else:
            rng = stream(self.key, replication, "persons")
        theta = self.traits.draw(rng, self.persons)
        rng = stream(self.key, replication, "responses")
        responses = draw_responses(form, values, theta, rng)
        if spread:
            responses = spread.responses(responses, rng)
        if self.omission_rate and not self.model.omission_parameter:
            omitted = stream(self.key, replication, "omissions").random(responses.shape) < self.omission_rate
            responses[omitted] = MISSING
        if self.booklets:
            self.booklets.blank(responses)
        return Sample(form, values, theta, responses, spread)

    @cached_property
    def omission_shift(self) -> float:
        """What is added to the model's omission intercept to reach `omission_rate`."""
        many = replace(self, items=self.items * -(-DRAWS // self.items), seed=0)
        key = fingerprint(many._item_content() | self.traits.content() | {"J": None})
        if key not in _SHIFTS:
            _SHIFTS[key] = solve_shift(
                lambda rng: many._draw_items(rng)[:2], lambda rng: self.traits.draw(rng, DRAWS), self.omission_rate
            )
        return _SHIFTS[key]

    def _item_stream(self, replication: int) -> Generator:
        if self.truth == "redraw":
            return stream(self.key, replication, "items")
        return stream(self._fixed_keys[0], 0, "items")

    def _draw_items(self, rng: Generator) -> tuple[Form, Floats, Spread | None]:
        items = self._describe_items(rng)
        spread = Spread.draw(items, self.spread[1], rng) if self.spread else None
        form = form_of(self.model, spread.coding.items if spread else items)
        values = draw_item_values(form, self.parameters, rng)
        return (
            form,
            np.r_[values, form.population.values_of(*self.population)] if form.population.width else values,
            spread,
        )

    def _describe_items(self, rng: Generator) -> tuple[Item, ...]:
        model = self.spread[0] if self.spread else self.model
        columns = [setting.pick(rng, self.items) for setting in self.item_settings.values()]
        rows = list(zip(*columns, strict=True)) or [()] * self.items
        unset = dict.fromkeys(model.item_settings)
        made = {row: unset | dict(zip(self.item_settings, row, strict=True)) for row in set(rows)}
        return model.describe([made[row] for row in rows], rng)

    def _item_content(self) -> dict[str, Any]:
        given = {name: value.content() for name, value in (self.item_settings | self.parameters).items()}
        if self.spread:
            given["spread"] = self.spread[1]
        if self.model.omission_parameter and self.omission_rate:
            given["omission_rate"] = self.omission_rate
        return {"seed": self.seed, "J": self.items} | self.model.content() | given

    def _person_content(self) -> dict[str, Any]:
        return {"seed": self.seed, "N": self.persons} | self.traits.content()

    @cached_property
    def _fixed_keys(self) -> tuple[str, str]:
        return fingerprint(self._item_content()), fingerprint(self._person_content())


def draw_responses(form: Form, values: Floats, theta: Floats, rng: Generator) -> Responses:
    responses = np.empty((len(theta), len(form.items)), np.int32)
    uniforms = rng.random((len(form.items), len(theta)))
    for part in form.parts:
        sampled = part.block.sample(part.of(values), theta.T, rng)
        if sampled is not None:
            responses[:, part.items] = sampled.T
            continue
        for persons, table in table_pieces(part, values, theta.T):
            remaining = uniforms[part.items, persons]
            chosen = np.zeros(remaining.shape, np.int32)
            for category in range(part.block.categories - 1):
                remaining -= table[:, category]
                chosen += remaining >= 0
            responses[persons, part.items] = chosen.T
    return responses
