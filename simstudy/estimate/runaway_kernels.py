"""The check, after every climb, that no estimate can be a runaway."""

import numpy as np

from simstudy.arrays import Floats, Ints
from simstudy.compiled import kernel


@kernel
def is_ample(information: Floats, blocks: Ints, smallest: float) -> bool:
    """Whether each block has more than the `smallest` information in every direction, as Cholesky's method shows.

    `blocks` are padded at their ends with negative numbers.
    """
    factor = np.empty(information.shape[1:])
    for block in range(len(blocks)):
        for row in range(blocks.shape[1]):
            if blocks[block, row] < 0:
                break
            for column in range(row + 1):
                entry = information[block, row, column] - (smallest if column == row else 0.0)
                for earlier in range(column):
                    entry -= factor[row, earlier] * factor[column, earlier]
                if column == row and not entry > 0:
                    return False
                factor[row, column] = np.sqrt(entry) if column == row else entry / factor[column, column]
    return True
