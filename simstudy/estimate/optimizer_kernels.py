"""The arithmetic of one quasi-Newton step within bounds.

`blocks` lists the coordinates that are solved together, padded with negative numbers.
"""

import numpy as np

from simstudy.arrays import Bools, Floats, Ints
from simstudy.compiled import kernel

LONGEST_MOVE = 4.0


@kernel
def find_information(
    table: Floats, moved: Floats, counts: Floats, step: float, complete: bool, information: Floats
) -> None:
    """Find the information of each item, from its `table` and the tables `moved` by `step`.

    It is the expected one if the table is `complete`, and otherwise the empirical one. `moved` is overwritten.
    """
    slots, items, categories, nodes = moved.shape
    flat = moved.reshape(slots, items, categories * nodes)
    persons, weight = np.empty(nodes), np.empty(nodes)
    for item in range(items):
        for node in range(nodes):
            persons[node] = 0.0
        for category in range(categories):
            for node in range(nodes):
                persons[node] += counts[item, category, node]
        for category in range(categories):
            for node in range(nodes):
                probability = table[item, category, node] + 1e-150
                reached = persons[node] if complete else counts[item, category, node] / probability
                weight[node] = np.sqrt(reached / probability) / step
            for slot in range(slots):
                for node in range(nodes):
                    change = moved[slot, item, category, node] - table[item, category, node]
                    moved[slot, item, category, node] = change * weight[node]
        for row in range(slots):
            for column in range(row + 1):
                product = _dot(flat[row, item], flat[column, item])
                information[item, row, column] = information[item, column, row] = product


@kernel
def _dot(left: Floats, right: Floats) -> float:
    product = 0.0
    for entry in range(len(left)):
        product += left[entry] * right[entry]
    return product


@kernel
def _dot_free(left: Floats, right: Floats, held: Bools) -> float:
    product = 0.0
    for entry in range(len(left)):
        product += 0.0 if held[entry] else left[entry] * right[entry]
    return product


@kernel
def _add_free(target: Floats, factor: float, source: Floats, held: Bools) -> None:
    for entry in range(len(target)):
        target[entry] += 0.0 if held[entry] else factor * source[entry]


@kernel
def _solve_blocks(
    information: Floats, blocks: Ints, gradient: Floats, held: Bools, right: Floats, solution: Floats
) -> None:
    """Solve each block's system by Cholesky, with a ridge that keeps a scoring step below LONGEST_MOVE."""
    width = blocks.shape[1]
    factor, vector, slots = np.empty((width, width)), np.empty(width), np.empty(width, np.int64)
    for block in range(len(blocks)):
        size, squares = 0, 0.0
        for slot in range(width):
            if blocks[block, slot] >= 0 and not held[blocks[block, slot]]:
                slots[size] = slot
                squares += gradient[blocks[block, slot]] ** 2
                size += 1
        ridge = np.sqrt(squares) / LONGEST_MOVE + 1e-9
        for row in range(size):
            for column in range(row + 1):
                entry = information[block, slots[row], slots[column]]
                for earlier in range(column):
                    entry -= factor[row, earlier] * factor[column, earlier]
                if column < row:
                    factor[row, column] = entry / factor[column, column]
                else:
                    factor[row, row] = np.sqrt(max(entry, 0.0) + ridge)
            entry = right[blocks[block, slots[row]]]
            for earlier in range(row):
                entry -= factor[row, earlier] * vector[earlier]
            vector[row] = entry / factor[row, row]
        for row in range(size - 1, -1, -1):
            for later in range(row + 1, size):
                vector[row] -= factor[later, row] * vector[later]
            vector[row] /= factor[row, row]
            solution[blocks[block, slots[row]]] = vector[row]


@kernel
def _direction(
    gradient: Floats,
    held: Bools,
    information: Floats,
    blocks: Ints,
    expansion: Floats,
    moves: Floats,
    changes: Floats,
) -> Floats:
    """The two-loop recursion of L-BFGS, which starts from the expanded EM step."""
    remaining, direction = np.zeros(len(gradient)), np.zeros(len(gradient))
    _add_free(remaining, 1.0, gradient, held)
    inverse, share = np.zeros(len(moves)), np.zeros(len(moves))
    for pair in range(len(moves) - 1, -1, -1):
        curvature = _dot_free(moves[pair], changes[pair], held)
        if curvature > 1e-14:
            inverse[pair] = 1 / curvature
            share[pair] = _dot(moves[pair], remaining) / curvature
            _add_free(remaining, -share[pair], changes[pair], held)
    _solve_blocks(information, blocks, gradient, held, remaining, direction)
    for extra in range(len(expansion)):
        _add_free(direction, _dot(expansion[extra], remaining), expansion[extra], held)
    for pair in range(len(moves)):
        _add_free(direction, share[pair] - inverse[pair] * _dot(changes[pair], direction), moves[pair], held)
    return direction


@kernel
def propose(
    free: Floats,
    gradient: Floats,
    lower: Floats,
    upper: Floats,
    information: Floats,
    blocks: Ints,
    expansion: Floats,
    moves: Floats,
    changes: Floats,
) -> tuple[Floats, float]:
    """Return a step that stays within the bounds, and g' H^-1 g over the coordinates that can move."""
    held = np.zeros(len(free), np.bool_)
    direction = gradient.copy()
    for attempt in range(20):
        newly_held = False
        for entry in range(len(free)):
            pushing_down = free[entry] <= lower[entry] and direction[entry] < 0
            if pushing_down or (free[entry] >= upper[entry] and direction[entry] > 0):
                held[entry] = newly_held = True
        if attempt and not newly_held:
            break
        direction = _direction(gradient, held, information, blocks, expansion, moves, changes)
    decrement = _dot(gradient, direction)
    for block in range(len(blocks)):
        # Shorten the block's step as a whole: clipping one coordinate would undo its balance with the others.
        length = 1.0
        for entry in blocks[block]:
            if entry >= 0 and direction[entry] != 0:
                room = upper[entry] - free[entry] if direction[entry] > 0 else free[entry] - lower[entry]
                length = min(length, min(room + 1e-12, LONGEST_MOVE) / abs(direction[entry]))
        for entry in blocks[block]:
            if entry >= 0:
                direction[entry] *= length
    return direction, decrement


@kernel
def differs_by(left: Floats, right: Floats, distance: float) -> bool:
    """Whether any entry differs by more than `distance`."""
    differs = False
    for entry in range(len(left)):
        differs |= abs(left[entry] - right[entry]) > distance
    return differs
