"""One condition's generating values, and the data of each replication."""

from __future__ import annotations

import zlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.random import Generator

from simstudy.arrays import MISSING, Floats, Responses
from simstudy.model.bound import BoundModel, bind, by_name
from simstudy.model.contract import Model
from simstudy.model.items import Item
from simstudy.model.scoring import Coding
from simstudy.plugins.code import Call, Code, digests
from simstudy.simulate.booklets import Booklets
from simstudy.simulate.omission_rate import DRAWS, solve_shift
from simstudy.simulate.responses import Testlets, draw_responses
from simstudy.simulate.spread import Spread
from simstudy.simulate.true_traits import TrueTraits
from simstudy.simulate.truth import draw_item_values
from simstudy.simulate.values import Listed, Value
from simstudy.simulate.violations import Careless, NotReached, chances
from simstudy.streams import fingerprint, stream

STEP_OFFERS = ("theta", "truth", "categories", "rng")
_SHIFTS: dict[str, float] = {}


@dataclass(frozen=True, eq=False)
class Sample:
    bound_model: BoundModel
    values: Floats
    theta: Floats
    """Shaped (persons, traits)."""
    responses: Responses
    spread: Spread | None = None

    @property
    def items(self) -> tuple[Item, ...]:
        """As the responses show them."""
        return self.spread.items if self.spread else self.bound_model.items

    @cached_property
    def checksum(self) -> int:
        return zlib.crc32(self.responses.data)

    @property
    def truth(self) -> dict[str, Floats]:
        """Each parameter and trait by name."""
        traits = dict(zip(self.bound_model.model.traits, self.theta.T.copy(), strict=True))
        return by_name(self.bound_model.labels, self.values, len(self.items)) | traits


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
    step: Call | None = None

    @property
    def codes(self) -> tuple[Code, ...]:
        return (*self.model.codes, *([self.step.code] if self.step else []))

    def content(self) -> dict[str, Any]:
        return self._stream_content() | digests(self.codes)

    @cached_property
    def key(self) -> str:
        return fingerprint(self.content())

    def stream(self, replication: int, purpose: str) -> Generator:
        return stream(self._stream_key, replication, purpose)

    @cached_property
    def _stream_key(self) -> str:
        """Users' code counts by its name alone here, so that editing it changes no random number."""
        return fingerprint(self._stream_content())

    def _stream_content(self) -> dict[str, Any]:
        """A setting that changes nothing is left out."""
        optional = {key: getattr(self, key) for key in ("omission_rate", "omission_slope")}
        optional |= {
            key: vars(own) for key in ("booklets", "testlets", "careless", "not_reached") if (own := getattr(self, key))
        }
        given = {key: value for key, value in (optional | {"step": self.step and self.step.content()}).items() if value}
        return self._item_content() | self._person_content() | {"truth": self.truth} | given

    @cached_property
    def population(self) -> tuple[Floats, Floats, Floats]:
        """The traits' means, SDs and correlation matrix."""
        return self.traits.moments(self.persons)

    def draw_design(self, replication: int) -> tuple[Item, ...]:
        """Return the items as the responses show them."""
        return self._describe_items(self._item_stream(replication))

    def draw_items(self, replication: int) -> tuple[BoundModel, Floats, Spread | None]:
        bound_model, values, spread = self._draw_items(self._item_stream(replication))
        if self.omission_rate and self.model.omission_parameter:
            values[bound_model.labels.name == self.model.omission_parameter] += self.omission_shift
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
        sample = Sample(bound_model, values, theta, spread.responses(responses, rng) if spread else responses, spread)
        self._disturb(sample, replication)
        if self.step:
            _take_step(self.step, sample, self.stream(replication, "step"))
        return sample

    def scored(self, sample: Sample, coding: Coding) -> Responses:
        """Return the responses as a fit sees them. An item outside a person's booklet was not omitted."""
        responses = coding.responses(sample.responses)
        if self.booklets and coding.scores_missing:
            self.booklets.blank(responses)
        return responses

    def _disturb(self, sample: Sample, replication: int) -> None:
        responses, (mean, sd, _) = sample.responses, self.population
        trait = (sample.theta[:, 0] - mean[0]) / sd[0]
        if self.careless:
            self.careless.apply(responses, sample.items, trait, self.stream(replication, "careless"))
        if self.booklets:
            self.booklets.blank(responses)
        if self.not_reached:
            self.not_reached.apply(responses, trait, self.stream(replication, "not reached"))
        if self.omission_rate and not self.model.omission_parameter:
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
        forms = [bound_model]
        if len(self.sections) > 1:
            sections = self.model.sections(self.items)
            forms = [bind(model, tuple(items[number] for number in own)) for model, own in sections]
        values = np.concatenate(
            [draw_item_values(own, section.parameters, rng) for own, section in zip(forms, self.sections, strict=True)]
        )
        return (
            bound_model,
            np.r_[values, bound_model.population.values_of(*self.population)]
            if bound_model.population.width
            else values,
            spread,
        )

    def _describe_items(self, rng: Generator) -> tuple[Item, ...]:
        model = self.spread[0] if self.spread else self.model
        items: dict[int, Item] = {}
        for (own, numbers), section in zip(model.sections(self.items), self.sections, strict=True):
            items.update(zip(numbers.tolist(), section.describe(own, len(numbers), rng), strict=True))
        return tuple(items[number] for number in range(self.items))

    def _item_content(self) -> dict[str, Any]:
        each = [section.content() for section in self.sections]
        given: dict[str, Any] = each[0] if len(each) == 1 else {"sections": each}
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


def with_nan(responses: Responses) -> Floats:
    """Users' functions get NaN for a missing response, which cannot be mistaken for a category."""
    return np.where(responses == MISSING, np.nan, responses)


def _take_step(step: Call, sample: Sample, rng: Generator) -> None:
    counts = np.array([item.categories for item in sample.items])
    theta = sample.theta[:, 0] if sample.theta.shape[1] == 1 else sample.theta
    offered: dict[str, Any] = {"theta": theta.copy, "truth": lambda: sample.truth, "categories": counts.copy}
    returned = step(with_nan(sample.responses), offered, rng)
    if np.shape(returned) != sample.responses.shape:
        step.code.fail(f"must return the responses, shaped {sample.responses.shape}, not {np.shape(returned)}.")
    with step.code.blamed():
        changed = np.asarray(returned, float)
    stray = ~np.isnan(changed) & ((changed < 0) | (changed >= counts) | (changed != np.floor(changed)))
    for person, item in np.argwhere(stray)[:1]:
        step.code.fail(
            f"returned {changed[person, item]:g} for item {item + 1}, whose categories are 0 to {counts[item] - 1}. "
            "A missing response is NaN."
        )
    sample.responses[:] = np.nan_to_num(changed, nan=MISSING)
