"""One condition's generating values, and the data of each replication."""

from __future__ import annotations

import zlib
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.random import Generator

from simstudy.arrays import MISSING, Floats
from simstudy.data import Dataset
from simstudy.model.bound import BoundModel, bind, by_name
from simstudy.model.contract import Model
from simstudy.model.items import Item
from simstudy.model.scoring import Coding
from simstudy.simulate.booklets import Booklets
from simstudy.simulate.omission_rate import DRAWS, solve_shift
from simstudy.simulate.responses import Testlets, draw_responses
from simstudy.simulate.spread import Spread
from simstudy.simulate.true_traits import TrueTraits
from simstudy.simulate.truth import draw_item_values
from simstudy.simulate.values import Listed, Value
from simstudy.simulate.violations import Careless, NotReached, chances
from simstudy.streams import fingerprint, stream
from simstudy.traits.distribution import Moments

_SHIFTS: dict[str, float] = {}


@dataclass(frozen=True, eq=False)
class Sample:
    bound_model: BoundModel
    values: Floats
    theta: Floats
    """Shaped (persons, traits)."""
    data: Dataset
    """With the items as the responses show them."""
    spread: Spread | None = None

    @cached_property
    def checksum(self) -> int:
        return zlib.crc32(self.data.responses.data)

    @property
    def truth(self) -> dict[str, Floats]:
        """Each parameter and trait by name."""
        traits = dict(zip(self.bound_model.model.traits, self.theta.T.copy(), strict=True))
        return by_name(self.bound_model.labels, self.values, len(self.data.items)) | traits


class Step(ABC):
    """A change to the responses that comes from outside the library."""

    @abstractmethod
    def apply(self, sample: Sample, rng: Generator) -> None:
        """Change the sample's responses in place."""

    @abstractmethod
    def content(self) -> dict[str, Any]: ...


@dataclass(frozen=True, eq=False)
class Section:
    """How the items of one model are drawn."""

    item_settings: dict[str, Listed]
    parameters: dict[str, Value]

    def describe(self, model: Model, count: int, rng: Generator) -> tuple[Item, ...]:
        columns = [setting.pick(rng, count) for setting in self.item_settings.values()]
        rows = list(zip(*columns, strict=True)) or [()] * count
        unset = dict.fromkeys(model.item_settings)
        made = {row: unset | dict(zip(self.item_settings, row, strict=True)) for row in set(rows)}
        return model.describe([made[row] for row in rows], rng)

    def content(self) -> dict[str, Any]:
        return {name: value.content() for name, value in (self.item_settings | self.parameters).items()}


@dataclass(frozen=True, eq=False)
class Condition:
    """Everything that decides a cell's data, with defaults filled in."""

    model: Model
    persons: int
    items: int
    sections: tuple[Section, ...]
    """One for each of the model's."""
    traits: TrueTraits
    seed: int
    truth: str
    booklets: Booklets | None = None
    spread: tuple[Model, str] | None = None
    """If the model describes only scores: a model that describes the items, and how scores are spread."""
    omission_rate: float = 0.0
    omission_slope: float = 0.0
    testlets: Testlets | None = None
    careless: Careless | None = None
    not_reached: NotReached | None = None
    step: Step | None = None
    sources: dict[str, Any] = field(default_factory=dict)
    """Digests of outside code. They identify the condition, but editing that code changes no random number."""

    @property
    def omission_parameter(self) -> str | None:
        """The intercept that sets the rate of omissions, if the model has a process for them."""
        return self.model.violation_parameters.get("omission_rate")

    def content(self) -> dict[str, Any]:
        return self._stream_content() | self.sources

    @cached_property
    def key(self) -> str:
        return fingerprint(self.content())

    def stream(self, replication: int, purpose: str) -> Generator:
        return stream(self._stream_key, replication, purpose)

    @cached_property
    def _stream_key(self) -> str:
        return fingerprint(self._stream_content())

    def _stream_content(self) -> dict[str, Any]:
        """A setting that changes nothing is left out."""
        optional = {key: getattr(self, key) for key in ("omission_rate", "omission_slope")}
        for key in ("booklets", "testlets", "careless", "not_reached"):
            if violation := getattr(self, key):
                optional[key] = vars(violation)
        given = {key: value for key, value in (optional | {"step": self.step and self.step.content()}).items() if value}
        return self._item_content() | self._person_content() | {"truth": self.truth} | given

    @cached_property
    def population(self) -> Moments:
        return self.traits.moments(self.persons)

    def draw_design(self, replication: int) -> tuple[Item, ...]:
        """Return the items as the responses show them."""
        return self._describe_items(self._item_stream(replication))

    def draw_items(self, replication: int) -> tuple[BoundModel, Floats, Spread | None]:
        bound_model, values, spread = self._draw_items(self._item_stream(replication))
        if self.omission_rate and self.omission_parameter:
            values[bound_model.labels.name == self.omission_parameter] += self.omission_shift
        return bound_model, values, spread

    def draw(self, replication: int) -> Sample:
        bound_model, values, spread = self.draw_items(replication)
        if self.truth == "fixed":
            rng = stream(self._fixed_keys[1], 0, "persons")
        else:
            rng = self.stream(replication, "persons")
        theta = self.traits.draw(rng, self.persons)
        rng = self.stream(replication, "responses")
        responses = draw_responses(bound_model, values, theta, rng, self.testlets)
        data = (
            Dataset(spread.responses(responses, rng), spread.items) if spread else Dataset(responses, bound_model.items)
        )
        sample = Sample(bound_model, values, theta, data, spread)
        self._disturb(sample, replication)
        if self.step:
            self.step.apply(sample, self.stream(replication, "step"))
        return sample

    def scored(self, sample: Sample, coding: Coding) -> Dataset:
        """Return the data as a fit sees them. An item outside a person's booklet was not omitted."""
        data = sample.data.coded(coding)
        if self.booklets and coding.scores_missing:
            self.booklets.blank(data.responses)
        return data

    def _disturb(self, sample: Sample, replication: int) -> None:
        responses, (mean, sd, _) = sample.data.responses, self.population
        trait = (sample.theta[:, 0] - mean[0]) / sd[0]
        if self.careless:
            self.careless.apply(responses, sample.data.items, trait, self.stream(replication, "careless"))
        if self.booklets:
            self.booklets.blank(responses)
        if self.not_reached:
            self.not_reached.apply(responses, trait, self.stream(replication, "not reached"))
        if self.omission_rate and not self.omission_parameter:
            rates = chances(self.omission_rate, self.omission_slope, trait)[:, None]
            responses[self.stream(replication, "omissions").random(responses.shape) < rates] = MISSING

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
            return self.stream(replication, "items")
        return stream(self._fixed_keys[0], 0, "items")

    def _draw_items(self, rng: Generator) -> tuple[BoundModel, Floats, Spread | None]:
        items = self._describe_items(rng)
        spread = Spread.draw(items, self.spread[1], rng) if self.spread else None
        bound_model = bind(self.model, spread.coding.items if spread else items)
        by_section = [bound_model]
        if len(self.sections) > 1:
            sections = self.model.sections(self.items)
            by_section = [bind(model, tuple(items[number] for number in numbers)) for model, numbers in sections]
        values = [
            draw_item_values(of_section, section.parameters, rng)
            for of_section, section in zip(by_section, self.sections, strict=True)
        ]
        return bound_model, np.concatenate([*values, bound_model.distribution.values_of(self.population)]), spread

    def _describe_items(self, rng: Generator) -> tuple[Item, ...]:
        model = self.spread[0] if self.spread else self.model
        items: dict[int, Item] = {}
        for (member, numbers), section in zip(model.sections(self.items), self.sections, strict=True):
            items.update(zip(numbers.tolist(), section.describe(member, len(numbers), rng), strict=True))
        return tuple(items[number] for number in range(self.items))

    def _item_content(self) -> dict[str, Any]:
        each = [section.content() for section in self.sections]
        given: dict[str, Any] = each[0] if len(each) == 1 else {"sections": each}
        if self.spread:
            given["spread"] = self.spread[1]
        if self.omission_parameter and self.omission_rate:
            given["omission_rate"] = self.omission_rate
        return {"seed": self.seed, "J": self.items} | self.model.content() | given

    def _person_content(self) -> dict[str, Any]:
        return {"seed": self.seed, "N": self.persons} | self.traits.content()

    @cached_property
    def _fixed_keys(self) -> tuple[str, str]:
        return fingerprint(self._item_content()), fingerprint(self._person_content())
