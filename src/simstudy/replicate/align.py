"""Put the truth on the fit's terms, so that like is compared with like."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from simstudy.arrays import Floats, Ints
from simstudy.metrics.rise import RiseGrid, nodes_and_weights, rise
from simstudy.model.contract import Block, Parameter
from simstudy.model.form import Form, Part
from simstudy.model.scoring import Coding
from simstudy.simulate.generator import Condition, Sample


@dataclass(frozen=True, eq=False)
class Truth:
    """The generating values, on the scale that fits assume."""

    form: Form
    values: Floats
    traits: dict[str, Floats]


def link(sample: Sample, condition: Condition, linking: str) -> Truth:
    values, theta = sample.values, sample.theta
    mean, sd = condition.population
    if linking != "none" and (mean.any() or (sd != 1).any()):
        values, theta = sample.form.rescale(values, mean, sd), (theta - mean) / sd
    return Truth(sample.form, values, dict(zip(condition.model.traits, theta.T, strict=True)))


def true_values(truth: Truth, form: Form, coding: Coding, derived: bool) -> Floats:
    """Return the truth for each of the form's labels or derived labels, or NaN where it has no such meaning."""
    wanted = {part: part.block.derived if derived else part.block.parameters for part in form.parts}
    found = {part: np.full((len(part.items), sum(p.size for p in wanted[part])), np.nan) for part in form.parts}
    for part, rows, true_part, true_rows in _overlaps(form, truth.form):
        first = 0
        for parameter in wanted[part]:
            value = _meaning(true_part.block, true_part.of(truth.values), parameter)
            # After scoring, a category is no longer the one that the truth describes.
            if value is not None and (parameter.size == 1 or not coding.changes_data):
                found[part][rows, first : first + parameter.size] = value[true_rows]
            first += parameter.size
    return np.concatenate([values.ravel() for values in found.values()])


def _meaning(block: Block, values: Floats, wanted: Parameter) -> Floats | None:
    for own in block.parameters:
        if (own.meaning, own.size) == (wanted.meaning, wanted.size):
            return values[:, block.columns[own.name]]
    for own in block.derived:
        if (own.meaning, own.size) == (wanted.meaning, wanted.size):
            return block.derive(values)[own.name]
    implied = block.implied(values, wanted.meaning)
    if implied is None or np.shape(implied)[1:] not in ((), (wanted.size,)):
        return None
    return np.broadcast_to(implied, (len(values), wanted.size))


def curve_errors(truth: Truth, form: Form, values: Floats, coding: Coding, grid: RiseGrid) -> Floats:
    """Return each item's RISE, averaged over its categories after the fit's scoring."""
    nodes, weights = nodes_and_weights(grid, len(truth.traits))
    true_tables, tables = dict(truth.form.tables(truth.values, nodes)), dict(form.tables(values, nodes))
    errors = np.empty(len(form.items))
    for part, rows, true_part, true_rows in _overlaps(form, truth.form):
        true = true_tables[true_part][true_rows]
        if coding.changes_data:
            true = coding.curves(part.items[rows], true)
        errors[part.items[rows]] = rise(tables[part][rows], true, weights).mean(axis=1)
    return errors


@lru_cache(maxsize=64)
def _overlaps(form: Form, true_form: Form) -> list[tuple[Part, Ints, Part, Ints]]:
    """List the pairs of blocks that share items, each with those items' rows in it."""
    overlaps: list[tuple[Part, Ints, Part, Ints]] = []
    for part in form.parts:
        for true_part in true_form.parts:
            _, rows, true_rows = np.intersect1d(part.items, true_part.items, return_indices=True)
            if len(rows):
                overlaps.append((part, rows, true_part, true_rows))
    return overlaps
