"""BFGS with a matrix and a trust radius for each block of coordinates.

`blocks` lists the coordinates of each, padded with negative numbers. The other vectors are over all coordinates.
"""

import numpy as np

from simstudy.arrays import Floats, Ints
from simstudy.compiled import kernel

FIRST_RADIUS, LARGEST_RADIUS = 2.0, 4.0
LEAST_INFORMATION = 0.1
"""Added to the diagonal at the start, so that a flat direction does not take the whole radius."""


@kernel
def shorten(step: Floats, blocks: Ints, radii: Floats) -> None:
    """Keep each block's step within its radius."""
    for block in range(len(blocks)):
        squares = 0.0
        for entry in blocks[block]:
            squares += step[entry] ** 2 if entry >= 0 else 0.0
        if squares > radii[block] ** 2:
            for entry in blocks[block]:
                if entry >= 0:
                    step[entry] *= radii[block] / np.sqrt(squares)


@kernel
def learn(
    blocks: Ints, move: Floats, before: Floats, after: Floats, gains: Floats, information: Floats, radii: Floats
) -> None:
    """Update `information` and `radii` from the gradients `before` and `after` a move, and from each block's gain.

    Powell's (1978) damping keeps the information positive definite.
    """
    width = blocks.shape[1]
    step, change, expected = np.empty(width), np.empty(width), np.empty(width)
    for block in range(len(blocks)):
        squares = slope = found = assumed = 0.0
        for slot in range(width):
            entry = blocks[block, slot]
            step[slot], change[slot] = (move[entry], before[entry] - after[entry]) if entry >= 0 else (0.0, 0.0)
            squares += step[slot] ** 2
            slope += step[slot] * before[entry]
            found += step[slot] * change[slot]
        if squares == 0:
            continue
        if not gains[block] >= 0:
            radii[block] = np.sqrt(squares) / 2.5
        elif gains[block] > 0.4 * slope:
            radii[block] = min(max(radii[block], 2 * np.sqrt(squares)), LARGEST_RADIUS)
        for row in range(width):
            product = 0.0
            for column in range(width):
                product += information[block, row, column] * step[column]
            expected[row] = product
            assumed += product * step[row]
        if not (assumed > 1e-24 and np.isfinite(found)):
            continue
        trust = 0.8 * assumed / (assumed - found) if found < 0.2 * assumed else 1.0
        per_change, per_expected = 1 / np.sqrt(trust * found + (1 - trust) * assumed), 1 / np.sqrt(assumed)
        for slot in range(width):
            change[slot] = (trust * change[slot] + (1 - trust) * expected[slot]) * per_change
            expected[slot] *= per_expected
        for row in range(width):
            for column in range(width):
                information[block, row, column] += change[row] * change[column] - expected[row] * expected[column]
