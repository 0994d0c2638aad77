"""Designs in which each person is given only some of the items."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator

from simstudy.arrays import MISSING, Ints, Responses
from simstudy.simulate.draw_kernels import list_by_person, sample_items
from simstudy.sparse import SparseResponses
from simstudy.sparse_kernels import UNUSED


class Booklet(NamedTuple):
    persons: slice
    items: Ints
    """From 0."""


@dataclass(frozen=True)
class Booklets:
    items: tuple[tuple[int, ...], ...]
    """Each booklet's items, from 1."""
    shares: tuple[float, ...]

    def handed_out(self, persons: int) -> list[Booklet]:
        """The persons get them in order."""
        ends = np.rint(np.cumsum(self.shares[:-1]) * persons).astype(int).tolist()
        each = zip(pairwise([0, *ends, persons]), self.items, strict=True)
        return [Booklet(slice(*bounds), np.unique(items) - 1) for bounds, items in each]


@dataclass(frozen=True, eq=False)
class Assignment:
    """Who is given which items. Items that go to the same persons form a set."""

    set_of_item: Ints
    takers: list[Ints]
    """The persons of each set, in rising order."""

    @classmethod
    def of_booklets(cls, booklets: list[Booklet], items: int) -> Self:
        holds = np.zeros((items, len(booklets)), bool)
        for number, booklet in enumerate(booklets):
            holds[booklet.items, number] = True
        sets: dict[bytes, int] = {}
        set_of_item = np.array([sets.setdefault(row.tobytes(), len(sets)) for row in holds])
        persons = [np.arange(booklet.persons.start, booklet.persons.stop) for booklet in booklets]
        in_booklets = (np.flatnonzero(np.frombuffer(row, bool)) for row in sets)
        return cls(set_of_item, [np.concatenate([np.arange(0), *(persons[n] for n in held)]) for held in in_booklets])

    @classmethod
    def at_random(cls, booklets: list[Booklet], items: int, count: int, rng: Generator) -> Self:
        """Give each person `count` of their booklet's items, or all if it has no more."""
        persons, given = [], []
        for of_booklet, pool in booklets:
            members = np.arange(of_booklet.start, of_booklet.stop)
            sampled = np.empty((len(members), min(count, len(pool))), np.int16)  # NumPy sorts these in linear time.
            sample_items(rng.random(sampled.shape), pool.copy(), sampled)
            persons.append(members.repeat(sampled.shape[1]))
            given.append(sampled.ravel())
        item = np.concatenate(given)
        by_item = np.concatenate(persons)[item.argsort(kind="stable")]
        ends = np.cumsum(np.bincount(item, minlength=items)).tolist()
        return cls(np.arange(items), [by_item[start:end] for start, end in pairwise([0, *ends])])

    @cached_property
    def counts(self) -> Ints:
        """How many persons are given each item."""
        return np.array([len(persons) for persons in self.takers])[self.set_of_item]

    def by_person(self, by_item: list[Responses], persons: int) -> SparseResponses:
        """`by_item` has the responses of each item's takers."""
        takers = np.concatenate([self.takers[number] for number in self.set_of_item.tolist()])
        shape = persons, np.bincount(takers).max(initial=1)
        items, categories = np.full(shape, UNUSED, np.int16), np.full(shape, MISSING, np.int32)
        list_by_person(self.counts, takers, np.concatenate(by_item), items, categories)
        return SparseResponses(items, categories, len(by_item))

    def among(self, items: Ints) -> list[tuple[Ints, Ints]]:
        """Return each set's positions among `items`, with its persons. Sets that nobody takes are left out."""
        positions: dict[int, list[int]] = {}
        for position, number in enumerate(self.set_of_item[items].tolist()):
            positions.setdefault(number, []).append(position)
        return [(np.array(rows), self.takers[number]) for number, rows in positions.items() if len(self.takers[number])]

    def blank(self, responses: Responses) -> None:
        """Make every response missing whose item the person was not given."""
        given = [np.ix_(persons, items) for items, persons in self.among(np.arange(responses.shape[1]))]
        kept = [responses[cells] for cells in given]
        responses.fill(MISSING)
        for cells, values in zip(given, kept, strict=True):
            responses[cells] = values
