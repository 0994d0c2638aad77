"""The responses of persons who are each given few of the items, without the matrix of all persons and items."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from simstudy.arrays import MISSING, Bools, Ints, Responses
from simstudy.errors import InputError
from simstudy.sparse_kernels import UNUSED, fill_matrix, list_cells, matrix_checksum

MOST_CELLS = 200_000_000
CELLS_AT_ONCE = 1_000_000
FEWEST_CELLS, SAMPLED_ROWS = 1_000_000, 50


class MatrixTooLarge(InputError):
    """Something that cannot work on sparse responses asked for their matrix."""


@dataclass(frozen=True, eq=False)
class SparseResponses:
    """Like the matrix that it stands for, it has a length and a shape, and is indexed by persons."""

    items: Ints
    """Each person's in rising order, shaped (persons, places)."""
    categories: Responses
    """The response at each place. It is MISSING if the place is UNUSED, or the person omitted the item."""
    item_count: int

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, persons: slice | Ints | Bools) -> Self:
        return replace(self, items=self.items[persons], categories=self.categories[persons])

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.items), self.item_count

    @property
    def size(self) -> int:
        return len(self.items) * self.item_count

    @cached_property
    def matrix(self) -> Responses:
        if self.size > MOST_CELLS:
            raise MatrixTooLarge(
                f"this needs a table of all {len(self):,} persons by all {self.item_count:,} items, "
                f"which may have at most {MOST_CELLS:,} cells. Use fewer of either."
            )
        matrix = np.full(self.shape, MISSING, np.int32)
        fill_matrix(self.items, self.categories, matrix)
        return matrix

    @property
    def checksum(self) -> int:
        """The CRC-32 of the matrix."""
        return matrix_checksum(self.items, self.categories, self.item_count)


Stored = Responses | SparseResponses


def sparse_if_few(matrix: Responses) -> Stored:
    """Return a large matrix as sparse responses, if nobody has more than a quarter of the items."""
    persons, item_count = matrix.shape
    if matrix.size < FEWEST_CELLS or item_count > np.iinfo(np.int16).max:
        return matrix
    sample = matrix[:: persons // SAMPLED_ROWS + 1]
    if 4 * np.count_nonzero(sample != MISSING, axis=1).max() > item_count:
        return matrix
    items, categories = list_cells(matrix, item_count // 4)
    return SparseResponses(items, categories, item_count) if len(items) else matrix


def as_matrix(responses: Stored) -> Responses:
    return responses.matrix if isinstance(responses, SparseResponses) else responses


def some_rows_at_a_time(responses: Stored) -> Iterator[Responses]:
    """Yield the matrix in pieces."""
    step = max(CELLS_AT_ONCE // responses.shape[1], 1)
    return (as_matrix(responses[first : first + step]) for first in range(0, len(responses), step))


def of_items(responses: Stored, persons: Ints, items: Ints) -> Responses:
    """Return some rows and columns of the matrix. The `items` rise, and these persons answered no others."""
    if isinstance(responses, SparseResponses):
        columns = np.zeros(responses.item_count, responses.items.dtype)
        columns[items] = np.arange(len(items))
        return SparseResponses(columns[responses.items[persons]], responses.categories[persons], len(items)).matrix
    return responses.take(persons, axis=0) if len(items) == responses.shape[1] else responses[np.ix_(persons, items)]


def categories_of(responses: Stored) -> Responses:
    """Return a row for each person that has their responses in order, and MISSING in its other places."""
    return responses.categories if isinstance(responses, SparseResponses) else responses


def answered_items(responses: Stored) -> Bools:
    """Return which items anybody answered."""
    if isinstance(responses, SparseResponses):
        return np.bincount(responses.items[responses.categories != MISSING], minlength=responses.item_count) > 0
    return np.asarray((responses != MISSING).any(axis=0))


def booklet_numbers(responses: Stored) -> Ints:
    """Return a number from 0 for each person. Those who share one answered the same items."""
    if isinstance(responses, SparseResponses):
        gaps = np.where(responses.categories == MISSING, UNUSED, responses.items)
    else:
        gaps = np.ascontiguousarray(np.packbits(responses == MISSING, axis=1))
    return np.unique(gaps.view(f"V{gaps[0].nbytes}")[:, 0], return_inverse=True)[1]


def stacked(groups: list[Stored]) -> Stored:
    """Put the persons of several groups one after another."""
    sparse = [group for group in groups if isinstance(group, SparseResponses)]
    if len(sparse) < len(groups):
        return np.vstack([as_matrix(group) for group in groups])
    places = max(group.items.shape[1] for group in sparse)

    def padded(array: Ints, filling: int) -> Ints:
        return np.pad(array, ((0, 0), (0, places - array.shape[1])), constant_values=filling)

    items = np.vstack([padded(group.items, UNUSED) for group in sparse])
    return replace(sparse[0], items=items, categories=np.vstack([padded(one.categories, MISSING) for one in sparse]))
