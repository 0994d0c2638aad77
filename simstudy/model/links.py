"""Pieces that several response functions and their start values share."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.random import Generator

from simstudy.arrays import Floats, Ints
from simstudy.compiled.lanes import LANES, aligned_empty
from simstudy.model.category_kernels import nominal_table
from simstudy.model.item_set import Curves, Gradient, Margins
from simstudy.model.items import Item
from simstudy.model.logistic_kernels import start_cumulative
from simstudy.parameters import INTERCEPT_BOUNDS

TINY = 1e-30
"""Stands for a share of zero, so that its logarithm lies beyond any bound."""
LARGEST_LOGIT = 600.0


def whole_lanes(array: Floats) -> Floats:
    """Return an array in C order whose last axis is filled up with zeros to a multiple of LANES, as kernels need."""
    if not array.shape[-1] % LANES:
        return np.ascontiguousarray(array, float)
    padded = np.zeros((*array.shape[:-1], array.shape[-1] + -array.shape[-1] % LANES))
    padded[..., : array.shape[-1]] = array
    return padded


def compiled_curves(
    kernels: tuple[Callable[..., None], Callable[..., None]],
    categories: int,
    values: Floats,
    theta: Floats,
    *further: object,
) -> Curves:
    """Return `ItemSet.curves` from a table's kernel and its gradient's, which are described in `state_kernels.py`."""
    fill_table, fill_gradient = kernels
    points, values, theta = theta.shape[1], np.array(values, order="C"), whole_lanes(theta)
    table = aligned_empty((len(values), categories, theta.shape[1]))
    fill_table(values, theta, *further, table)

    def pullback(counts: Floats) -> Gradient:
        in_values, in_traits = np.empty(values.shape), np.zeros(theta.shape)
        fill_gradient(values, theta, *further, whole_lanes(counts), in_values, in_traits)
        return Gradient(in_values, lambda trait: in_traits[trait, :points])

    return table[..., :points], pullback


def odds(logits: Floats) -> Floats:
    """Return exp(logits) without overflow, reusing the memory of `logits`."""
    return np.exp(np.minimum(logits, LARGEST_LOGIT, out=logits), out=logits)


def logistic(logits: Floats) -> tuple[Floats, Floats]:
    """Return p and 1 - p, each accurate in both tails. `logits` is overwritten."""
    success = odds(logits)
    failure = 1 / (1 + success)
    success *= failure
    return success, failure


def softmax(logits: Floats) -> Floats:
    """Normalise exp(logits) over axis 1, in place."""
    logits -= logits.max(axis=1, keepdims=True)
    np.exp(logits, out=logits)
    logits *= 1 / logits.sum(axis=1, keepdims=True)
    return logits


def nominal_curves(slopes: Floats, intercepts: Floats, traits: Floats) -> Floats:
    """Return softmax(slopes' traits + intercepts), shaped (items, categories, points).

    The first axis of `slopes` and of `traits` counts one or two traits. A trait has the points for all items, or a row
    of them for each.
    """
    padded = whole_lanes(traits)
    table = aligned_empty((*intercepts.shape, padded.shape[-1]))
    nominal_table(slopes.copy(), intercepts.copy(), padded, table)
    return table[..., : traits.shape[-1]]


def softmax_residuals(counts: Floats, table: Floats) -> Floats:
    """Return the gradient of sum(counts * log(softmax(logits))) in the logits."""
    return counts - counts.sum(axis=1, keepdims=True) * table


def cumulative_start(margins: Margins, floor: Floats | float = 0.0) -> tuple[Floats, Floats]:
    """Return a slope and intercepts for P(category >= k) = floor + (1 - floor) logistic(a theta + d_k).

    The slope is that of a linear discriminant on the provisional trait.
    """
    shares, trends = map(np.ascontiguousarray, margins)
    floors, slope = np.empty((2, len(shares), 1))
    floors[:], intercepts = floor, np.empty((len(shares), shares.shape[1] - 1))
    start_cumulative(shares, trends, floors.ravel(), TINY, slope, intercepts)
    return slope, intercepts.clip(*INTERCEPT_BOUNDS)


def discriminant_start(margins: Margins, reference: Ints | int = 0) -> tuple[Floats, Floats]:
    """Return a slope and an intercept for each category of a softmax, less those of `reference`."""
    shares, trends = margins
    within = np.maximum(1 - (shares * trends**2).sum(axis=1, keepdims=True), 0.4)
    slopes, intercepts = trends / within, np.log(shares + TINY) - trends**2 / (2 * within)
    chosen = np.arange(len(shares)), reference
    # If nobody chose the reference, the others start at their bound with their differences intact.
    intercepts[chosen] = np.maximum(intercepts[chosen], intercepts.max(axis=1) - INTERCEPT_BOUNDS[1])
    return slopes - slopes[chosen][:, None], intercepts - intercepts[chosen][:, None]


def rescale_linear(values: Floats, slopes: slice, intercepts: slice, mean: float, sd: float) -> Floats:
    """Put the terms `slope * theta + intercept` on another scale of theta."""
    rescaled = values.copy()
    rescaled[:, intercepts] += values[:, slopes] * mean
    rescaled[:, slopes] *= sd
    return rescaled


def random_tail(
    count: int, turn: int, rng: Generator, steepest: float = 10.0, places: tuple[float, float] = (1.0, 3.2)
) -> tuple[Floats, Floats]:
    """Return slopes and places, shaped (count, 1), of logistic curves that rise towards one end of a trait.

    The ends take turns. All curves lean to the same one, since items gain together if the same persons lie there.
    """
    side = (-1) ** turn
    return side * np.exp(rng.uniform(np.log(2), np.log(steepest), (count, 1))), side * rng.uniform(*places, (count, 1))


def take_over(slopes: Floats, intercepts: Floats, state: Ints, tail: tuple[Floats, Floats]) -> tuple[Floats, Floats]:
    """Return a softmax's values in which one `state` of each item takes over a `random_tail`."""
    steepness, place = tail
    redrawn = np.arange(slopes.shape[1]) == state[:, None]
    logits = slopes * place + intercepts
    others = softmax(np.where(redrawn, -np.inf, logits))
    slope = np.clip((others * slopes).sum(axis=1, keepdims=True) + steepness, -10, 10)
    intercept = (others * logits).sum(axis=1, keepdims=True) - 0.5 - slope * place
    return np.where(redrawn, slope, slopes), np.where(redrawn, intercept, intercepts)


def centred(rows: Floats | Ints) -> Floats:
    return rows - rows.mean(axis=1, keepdims=True)


def key_lean(slopes: Floats, intercepts: Floats, keys: Ints | None) -> float:
    """Return a number that is positive if the slopes of a softmax point the conventional way.

    The key should have the highest slope. With no key, slopes should rise with the code, as on a rating scale,
    or with popularity, as for a right answer.
    """
    if keys is not None:
        return float(centred(slopes)[np.arange(len(keys)), keys].sum())
    rising, slopes, popular = (_unit_rows(rows) for rows in (np.arange(slopes.shape[1])[None], slopes, intercepts))
    return float((slopes * (rising + popular)).sum())


def _unit_rows(rows: Floats | Ints) -> Floats:
    return centred(rows) / np.sqrt((centred(rows) ** 2).sum(axis=1, keepdims=True) + TINY)


def keys_of(items: Sequence[Item]) -> Ints | None:
    return np.array([item.key[0] for item in items]) if items[0].key else None
