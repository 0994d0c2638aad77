"""The one thing that is generated, read, fitted and diagnosed."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from simstudy.arrays import MISSING, Bools, Floats, Ints, Responses
from simstudy.data_kernels import find_respondents
from simstudy.model.items import Item
from simstudy.model.scoring import Coding
from simstudy.sparse import (
    SparseResponses,
    Stored,
    answered_items,
    as_matrix,
    categories_of,
    some_rows_at_a_time,
    stacked,
)
from simstudy.sparse_kernels import UNUSED
from simstudy.streams import stream_of

MOST_GROUPS = 100
Forms = tuple[tuple[bool, ...], ...]
"""For each group, whether it was given each item."""


class Outline(NamedTuple):
    """What is known of data apart from the responses, which is enough to tell whether a fit is possible."""

    items: tuple[Item, ...]
    item_names: tuple[str, ...] = ()
    group_names: tuple[str, ...] = ()
    forms: Forms | None = None
    """None for one group."""
    covariate_names: tuple[str, ...] = ()

    @property
    def group_count(self) -> int:
        return max(len(self.group_names), 1)

    def pooled(self) -> "Outline":
        return self._replace(group_names=(), forms=None)


@dataclass(frozen=True, eq=False)
class Dataset:
    stored: Stored
    """The responses, in the form in which they were drawn or read."""
    items: tuple[Item, ...]
    item_names: tuple[str, ...] = ()
    """Empty if the items are only numbered."""
    groups: Ints | None = None
    """Each person's place in `group_names`, where the reference group comes first."""
    group_names: tuple[str, ...] = ()
    covariates: Floats | None = None
    """Shaped (persons, covariates)."""
    covariate_names: tuple[str, ...] = ()

    @classmethod
    def of_groups(cls, groups: list[Self], names: tuple[str, ...]) -> Self:
        """Put the persons of several groups one after another."""
        covariates = [group.covariates for group in groups if group.covariates is not None]
        return replace(
            groups[0],
            stored=stacked([group.stored for group in groups]),
            groups=np.repeat(np.arange(len(groups)), [group.persons for group in groups]),
            group_names=names,
            covariates=np.vstack(covariates) if covariates else None,
        )

    @property
    def responses(self) -> Responses:
        """The matrix of all persons and items. Of sparse responses it is made when first asked for."""
        return as_matrix(self.stored)

    @property
    def persons(self) -> int:
        return len(self.stored)

    @property
    def group_count(self) -> int:
        return max(len(self.group_names), 1)

    @cached_property
    def members(self) -> list[Ints | slice]:
        """The rows of each group."""
        if self.groups is None:
            return [slice(None)]
        return [np.flatnonzero(self.groups == group) for group in range(self.group_count)]

    @cached_property
    def forms(self) -> Forms:
        """A group was given the items that any of its members answered."""
        return tuple(tuple(answered_items(self.stored[rows]).tolist()) for rows in self.members)

    @property
    def outline(self) -> Outline:
        forms = self.forms if self.group_count > 1 else None
        return Outline(self.items, self.item_names, self.group_names, forms, self.covariate_names)

    @cached_property
    def has_responded(self) -> Bools:
        """Which persons gave at least one response."""
        found = np.zeros(self.persons, bool)
        find_respondents(categories_of(self.stored), found)
        return found

    @property
    def respondents(self) -> int:
        return int(np.count_nonzero(self.has_responded))

    def stream(self, purpose: str) -> np.random.Generator:
        """Return a generator that depends on the responses alone, so that fitting them again gives the same answer."""
        return stream_of(some_rows_at_a_time(self.stored), purpose)

    def coded(self, coding: Coding) -> Self:
        """Return the data after a fit's scoring. In sparse responses, only an item that was given is omitted."""
        stored, recodes = self.stored, coding.changes_data or coding.scores_missing
        if not recodes and coding.items == self.items:
            return self  # A fit reuses what others found in the same object.
        if not isinstance(stored, SparseResponses):
            return replace(self, stored=coding.responses(stored), items=coding.items)
        if recodes:
            categories = coding.categories(stored.items, stored.categories)
            stored = replace(stored, categories=np.where(stored.items == UNUSED, MISSING, categories))
        return replace(self, stored=stored, items=coding.items)

    def holds(self, other: Self) -> bool:
        """Whether it has the other's responses and any groups that it has, and the covariates of both agree."""
        if other.groups is not None and (self.groups is None or not np.array_equal(self.groups, other.groups)):
            return False
        mine, theirs = (_covariates_by_name(data) for data in (self, other))
        same_covariates = all(np.array_equal(mine[name], theirs[name]) for name in mine.keys() & theirs.keys())
        return same_covariates and np.array_equal(self.responses, other.responses)

    def pooled(self) -> Self:
        """Return the same persons as one group."""
        return replace(self, groups=None, group_names=())

    def of_group(self, group: int) -> Self:
        rows = self.members[group]
        covariates = None if self.covariates is None else self.covariates[rows]
        return replace(self.pooled(), stored=self.stored[rows], covariates=covariates)

    def joined(self, by_group: list[np.ndarray]) -> np.ndarray:
        """Put arrays with a row for each member of each group back in the order of the persons."""
        if self.groups is None:
            return by_group[0]
        joined = np.empty((self.persons, *by_group[0].shape[1:]), by_group[0].dtype)
        for rows, values in zip(self.members, by_group, strict=True):
            joined[rows] = values
        return joined


def _covariates_by_name(data: Dataset) -> dict[str, Floats]:
    return {} if data.covariates is None else dict(zip(data.covariate_names, data.covariates.T, strict=True))
