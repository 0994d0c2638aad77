"""One condition's generating values, and the data of each replication."""

from __future__ import annotations

import math
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.random import Generator

from simstudy.arrays import MISSING, Bools, Floats, Responses
from simstudy.data import Dataset, Forms, Outline
from simstudy.model.bound import NO_ITEM, BoundModel, bind, by_name
from simstudy.model.contract import Model
from simstudy.model.items import Item
from simstudy.model.scoring import Coding
from simstudy.simulate.booklets import Assignment, Booklet, Booklets
from simstudy.simulate.changes import Change
from simstudy.simulate.covariates import Covariates
from simstudy.simulate.omission_rate import DRAWS, solve_shift
from simstudy.simulate.parameter_draws import ParameterDraws
from simstudy.simulate.responses import Testlets, draw_assigned, draw_responses, samples_everyone
from simstudy.simulate.spread import Spread
from simstudy.simulate.true_traits import TrueTraits
from simstudy.simulate.truth import draw_item_values
from simstudy.simulate.values import Listed, Value
from simstudy.simulate.violations import Careless, NotReached, OmissionsByResponse, chances, omit_at_random
from simstudy.sparse import SparseResponses, as_matrix, categories_of, some_rows_at_a_time
from simstudy.streams import fingerprint, stream
from simstudy.traits.distribution import Moments

SAME = 1e-9
"""True values that are closer than this do not differ between groups."""
COMPACT_ABOVE = 20_000_000
"""With more responses than this, each is stored in one byte."""
_SHIFTS: dict[str, float] = {}
"""Each `omission_shift` found so far, which conditions share if they differ only in their size or seed."""


@dataclass(frozen=True, eq=False)
class Sample:
    bound_model: BoundModel
    group_values: Floats
    """A row for each group, in the order of the bound model's values."""
    theta: Floats
    """Shaped (persons, traits)."""
    data: Dataset
    """With the items as the responses show them."""
    spread: Spread | None
    careless: Bools
    """Who answered at least one item without regard to it."""

    @property
    def values(self) -> Floats:
        """Those of the reference group."""
        return self.group_values[0]

    @cached_property
    def differing_values(self) -> Bools:
        """Which of the items' values are not the same in all groups."""
        return (np.ptp(self.group_values, axis=0) > SAME) & (self.bound_model.labels.item != NO_ITEM)

    @property
    def differing_items(self) -> Bools:
        return np.isin(np.arange(len(self.data.items)), self.bound_model.labels.item[self.differing_values])

    @cached_property
    def checksum(self) -> int:
        """The same however the responses are stored."""
        if isinstance(self.data.stored, SparseResponses):
            return self.data.stored.checksum
        checksum = 0
        for rows in some_rows_at_a_time(self.data.responses):
            checksum = zlib.crc32(rows.astype(np.int32, copy=False).data, checksum)
        return checksum

    @property
    def truth(self) -> dict[str, Floats]:
        """Each parameter of the reference group and each trait, by name."""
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
class Group:
    name: str
    condition: Condition
    """Of this group alone: its size, traits, covariates, booklets and violations. Its form is a booklet."""
    changes: tuple[Change, ...] = ()

    def content(self) -> dict[str, Any]:
        """It leaves out the name, which changes no data."""
        changes = {"changes": [change.content() for change in self.changes]} if self.changes else {}
        return self.condition.person_content() | self.condition.violation_content() | changes


@dataclass(frozen=True, eq=False)
class Condition:
    """Everything that decides a cell's data, with defaults filled in.

    With `groups`, `persons` counts all of them, and whatever else describes persons is the reference group's.
    """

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
    omissions_by_response: OmissionsByResponse | None = None
    """In place of one rate for all responses."""
    testlets: Testlets | None = None
    careless: Careless | None = None
    not_reached: NotReached | None = None
    step: Step | None = None
    sources: dict[str, Any] = field(default_factory=dict)
    """Digests of outside code. They identify the condition, but editing that code changes no random number."""
    covariates: Covariates | None = None
    """With them, `traits` describes what they leave unexplained."""
    groups: tuple[Group, ...] = ()
    """The reference comes first. Their persons lie in this order."""
    items_per_person: int = 0
    """How many of their items persons are given, at random, or 0 for all."""
    parameter_draws: ParameterDraws | None = None
    """If there are any, one of them replaces the values of `sections` in each replication."""

    def with_groups(self, groups: tuple[Group, ...]) -> Condition:
        persons = sum(group.condition.persons for group in groups)
        return replace(groups[0].condition, persons=persons, groups=groups, sources=self.sources)

    @property
    def each_group(self) -> list[Condition]:
        return [group.condition for group in self.groups] or [self]

    @property
    def group_names(self) -> tuple[str, ...]:
        return tuple(group.name for group in self.groups)

    @cached_property
    def forms(self) -> Forms:
        numbers = range(1, self.items + 1)
        given = [set().union(*group.booklets.items) if group.booklets else numbers for group in self.each_group]
        return tuple(tuple(number in form for number in numbers) for form in given)

    @property
    def omission_parameter(self) -> str | None:
        """The intercept that sets the rate of omissions, if the model has a process for them."""
        return self.model.violation_parameters.get("omission_rate")

    def content(self) -> dict[str, Any]:
        names = {"group_names": self.group_names, "covariate_names": self._covariate_names}
        return self._stream_content() | {key: given for key, given in names.items() if given} | self.sources

    @cached_property
    def key(self) -> str:
        return fingerprint(self.content())

    def stream(self, replication: int, purpose: str) -> Generator:
        return stream(self._stream_key, replication, purpose)

    @cached_property
    def _stream_key(self) -> str:
        return fingerprint(self._stream_content())

    def _stream_content(self) -> dict[str, Any]:
        if self.groups:
            of_persons = {"N": self.persons, "groups": [group.content() for group in self.groups]}
        else:
            of_persons = self.person_content() | self.violation_content()
        return self._item_content() | {"truth": self.truth} | of_persons

    def violation_content(self) -> dict[str, Any]:
        """A setting that changes nothing is left out."""
        optional = {key: getattr(self, key) for key in ("omission_rate", "omission_slope", "items_per_person")}
        for key in ("booklets", "testlets", "careless", "not_reached"):
            if violation := getattr(self, key):
                optional[key] = vars(violation)
        if self.omissions_by_response:
            optional["omission_rate"] = self.omissions_by_response.content()
        return {key: value for key, value in (optional | {"step": self.step and self.step.content()}).items() if value}

    @cached_property
    def population(self) -> Moments:
        """Of the reference group's traits, with the effects of any covariates."""
        if self.groups:
            return self.groups[0].condition.population
        moments = self.traits.moments(self.persons)
        return self.covariates.trait_moments(moments, self.persons) if self.covariates else moments

    @property
    def populations(self) -> list[Moments]:
        return [group.population for group in self.each_group]

    @cached_property
    def pooled_population(self) -> Moments:
        if not self.groups:
            return self.population
        return Moments.of_mixture(self.populations, [group.persons for group in self.each_group])

    def draw_design(self, replication: int) -> tuple[Item, ...]:
        """Return the items as the responses show them."""
        return self._describe_items(self._item_stream(replication))

    def draw_outline(self, replication: int) -> Outline:
        forms = self.forms if len(self.groups) > 1 else None
        return Outline(self.draw_design(replication), (), self.group_names, forms, self._covariate_names)

    def draw_items(self, replication: int) -> tuple[BoundModel, Floats, Spread | None]:
        bound_model, values, spread = self._draw_items(self._item_stream(replication))
        if self.parameter_draws:
            picked = self.parameter_draws.pick(self._item_stream(replication, "parameter draws"))
            values[: len(picked)] = picked
        if self.omission_rate and self.omission_parameter:
            values[bound_model.labels.name == self.omission_parameter] += self.omission_shift
        return bound_model, values, spread

    def draw(self, replication: int) -> Sample:
        bound_model, values, spread = self.draw_items(replication)
        if not self.groups:
            return self._draw_group(self, "", replication, bound_model, values, spread)
        each = zip(self.each_group, self.group_values(replication, bound_model, values), strict=True)
        samples = [
            self._draw_group(group, f" of group {number}", replication, bound_model, row, spread)
            for number, (group, row) in enumerate(each, 1)
        ]
        data = Dataset.of_groups([sample.data for sample in samples], self.group_names)
        group_values, theta = np.array([one.values for one in samples]), np.vstack([one.theta for one in samples])
        return Sample(bound_model, group_values, theta, data, spread, np.hstack([one.careless for one in samples]))

    def other_persons(self, persons: int) -> Condition:
        """Return the condition of a further sample from the reference group."""
        return replace(self.each_group[0], persons=persons)

    def draw_other_persons(self, sample: Sample, replication: int, persons: int) -> Sample:
        """Draw `other_persons`, who answer the same items as the `sample`."""
        group, whose = self.other_persons(persons), f" of {persons} other persons"
        return self._draw_group(group, whose, replication, sample.bound_model, sample.values, sample.spread)

    def group_values(self, replication: int, bound_model: BoundModel, values: Floats) -> list[Floats]:
        """Return each group's true values, from those of `draw_items`."""
        stated: list[set[str]] = [set()] * self.items
        for (_, numbers), section in zip(self.model.sections(self.items), self.sections, strict=True):
            for number in numbers.tolist():
                stated[number] = set(section.parameters)
        rows = []
        for number, group in enumerate(self.groups, 1):
            row, alone = values.copy(), group.condition
            row[bound_model.trait_span] = bound_model.distribution.values_of(alone.population)
            if self.omission_parameter and alone.omission_rate != self.omission_rate:
                row[bound_model.labels.name == self.omission_parameter] += alone.omission_shift - self.omission_shift
            rng = self._item_stream(replication, f"items of group {number}")
            for change in group.changes:
                row = change.apply(bound_model, row, stated, rng)
            rows.append(row)
        return rows

    def scored(self, sample: Sample, coding: Coding, may_be_compact: bool = False) -> Dataset:
        """Return the data as a fit sees them. An item outside a person's booklet was not omitted.

        Very many responses stay in single bytes only for a fit that says that they `may_be_compact`.
        """
        data = sample.data.coded(coding)
        if isinstance(data.stored, SparseResponses):
            return data
        if data.responses.dtype != np.int32 and not may_be_compact:
            data = replace(data, stored=data.responses.astype(np.int32))
        if coding.scores_missing:
            ends = np.cumsum([group.persons for group in self.each_group])
            for group, responses in zip(self.each_group, np.split(data.responses, ends[:-1]), strict=True):
                group._withhold(responses)
        return data

    def _withhold(self, responses: Responses) -> None:
        """Blank the items that one group's persons were not given."""
        if self._assignment:
            self._assignment.blank(responses)

    @cached_property
    def _assignment(self) -> Assignment | None:
        """Like booklets, each person's items are part of the design, and the same in every replication."""
        everything = [Booklet(slice(0, self.persons), np.arange(self.items))]
        booklets = self.booklets.handed_out(self.persons) if self.booklets else everything
        if self.items_per_person:
            rng = stream(self._stream_key, 0, "items per person")
            return Assignment.at_random(booklets, self.items, self.items_per_person, rng)
        return Assignment.of_booklets(booklets, self.items) if self.booklets else None

    @property
    def _covariate_names(self) -> tuple[str, ...]:
        return self.covariates.names if self.covariates else ()

    def _draw_group(
        self,
        group: Condition,
        whose: str,
        replication: int,
        bound_model: BoundModel,
        values: Floats,
        spread: Spread | None,
    ) -> Sample:
        """Draw one group's persons and responses. `whose` keeps its random numbers apart from other groups'."""

        def stream_for(purpose: str) -> Generator:
            return self.stream(replication, purpose + whose)

        rng = stream(group.fixed_keys[1], 0, "persons" + whose) if self.truth == "fixed" else stream_for("persons")
        theta, covariates = group.draw_persons(rng, group.persons)
        rng = stream_for("responses")
        items, is_large = bound_model.items, self.persons * self.items > COMPACT_ABOVE
        is_compact = is_large and not spread and max(item.categories for item in items) <= np.iinfo(np.int8).max
        dtype = np.int8 if is_compact else np.int32
        if group._assignment and not spread:  # Every score is spread, and blanked only afterwards.
            responses = draw_assigned(group._assignment, bound_model, values, theta, rng, group.testlets, dtype)
        else:
            responses = draw_responses(bound_model, values, theta, rng, group.testlets, dtype)
        if spread:
            responses, items = spread.responses(as_matrix(responses), rng), spread.items
        if group.changes_matrix:
            responses = as_matrix(responses)
        data = Dataset(responses, items, covariates=covariates, covariate_names=self._covariate_names)
        sample = Sample(bound_model, values[None], theta, data, spread, np.zeros(group.persons, bool))
        group._disturb(sample, stream_for)
        if group.step:
            group.step.apply(sample, stream_for("step"))
        return sample

    def draw_persons(self, rng: Generator, persons: int) -> tuple[Floats, Floats | None]:
        """Return their traits and covariates."""
        theta = self.traits.draw(rng, persons)
        if not self.covariates:
            return theta, None
        covariates = self.covariates.variables.draw(rng, persons)
        return theta + covariates @ self.covariates.effects, covariates

    @property
    def changes_matrix(self) -> bool:
        """Whether something changes one group's responses that works on the matrix of all its persons and items."""
        return bool(self.careless or self.omissions_by_response or self.step)

    @property
    def cells_a_person(self) -> int:
        """The most responses that must be kept for a person: those to their own items, unless the matrix is needed."""
        if self.groups or self.spread or self.changes_matrix or samples_everyone(self.draw_items(1)[0]):
            return self.items
        longest = max(map(len, self.booklets.items)) if self.booklets else self.items
        return min(self.items_per_person or longest, longest)

    def _disturb(self, sample: Sample, stream_for: Callable[[str], Generator]) -> None:
        responses, (mean, sd, _) = categories_of(sample.data.stored), self.population
        trait = (sample.theta[:, 0] - mean[0]) / sd[0]
        if sample.spread:
            self._withhold(responses)
        blind = self.careless and self.careless.apply(responses, sample.data.items, trait, stream_for("careless"))
        if self.not_reached:
            self.not_reached.apply(responses, trait, stream_for("not reached"))
        if self.omission_rate and not self.omission_parameter:
            rates = chances(self.omission_rate, self.omission_slope, trait)
            omit_at_random(sample.data.stored, rates, stream_for("omissions"))
        if self.omissions_by_response:
            self.omissions_by_response.apply(responses, sample.data.items, stream_for("omissions"))
        if blind is not None:  # A careless answer that was then omitted leaves no trace.
            sample.careless[:] = (blind & (responses != MISSING)).any(axis=1)

    @cached_property
    def omission_shift(self) -> float:
        """What is added to the model's omission intercept to reach `omission_rate`."""
        if not self.omission_rate:
            return 0.0
        many = replace(self, items=self.items * math.ceil(DRAWS / self.items), seed=0)
        key = fingerprint(many._item_content() | self._trait_content() | {"J": None})
        if key not in _SHIFTS:
            _SHIFTS[key] = solve_shift(
                lambda rng: many._draw_items(rng)[:2], lambda rng: self.draw_persons(rng, DRAWS)[0], self.omission_rate
            )
        return _SHIFTS[key]

    def _item_stream(self, replication: int, purpose: str = "items") -> Generator:
        if self.truth == "redraw":
            return self.stream(replication, purpose)
        return stream(self.fixed_keys[0], 0, purpose)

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
        if self.parameter_draws:
            given["parameter_draws"] = self.parameter_draws.content()
        if self.omission_parameter and self.omission_rate:
            given["omission_rate"] = self.omission_rate
        return {"seed": self.seed, "J": self.items} | self.model.content() | given

    def person_content(self) -> dict[str, Any]:
        return {"N": self.persons} | self._trait_content()

    def _trait_content(self) -> dict[str, Any]:
        return self.traits.content() | ({"covariates": self.covariates.content()} if self.covariates else {})

    @cached_property
    def fixed_keys(self) -> tuple[str, str]:
        """Those of the streams from which a fixed truth draws its items and its persons."""
        return fingerprint(self._item_content()), fingerprint({"seed": self.seed} | self.person_content())
