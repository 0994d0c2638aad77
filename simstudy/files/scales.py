"""Where each item's codes begin, and the codes that look like no category."""

from itertools import pairwise

import numpy as np

from simstudy.arrays import Ints
from simstudy.errors import InputError
from simstudy.files.codes import Codes, family

WIDE_GAP = 3
"""So many unused codes in a row set a code apart, whatever other items have."""


def scales_of(codes: Codes) -> list[list[int]]:
    """Group the answered columns that share a naming and a highest code."""
    scales: dict[tuple[str | None, int], list[int]] = {}
    for column, (name, highest) in enumerate(zip(codes.names, codes.highest.tolist(), strict=True)):
        if highest >= 0:
            scales.setdefault((family(name), highest), []).append(column)
    return list(scales.values())


def usual_first_code(codes: Codes) -> int:
    """Return 1 if no column has a 0 and some code is above 1, and otherwise 0."""
    return int(not np.count_nonzero(codes.tally[:, 0]) and codes.top > 1)


def first_codes(codes: Codes) -> Ints:
    """Return the lowest code that any item of each column's scale has.

    An item alone in its scale may merely lack a rare category, so it counts from where its nearest kin do.
    """
    first = np.full(len(codes.names), usual_first_code(codes))
    for scale in scales_of(codes):
        highest, kin = codes.highest[scale[0]], scale
        if len(scale) == 1:
            naming = family(codes.names[scale[0]])
            higher = (codes.highest >= highest) & np.array([family(name) == naming for name in codes.names])
            same = codes.highest == highest
            kin = np.flatnonzero(same if same.sum() > 1 else higher).tolist()
        lowest = codes.lowest[kin].min()
        if lowest < highest:
            first[scale] = lowest
    return first


def refuse_stray_codes(codes: Codes, doubt_zero: bool) -> None:
    """Refuse codes beyond a gap, and a code that only a cell or two of a large file have."""
    users = codes.used.sum(axis=0)
    for scale in scales_of(codes):
        counts = codes.tally[scale].sum(axis=0)
        used = np.flatnonzero(counts).tolist()
        for below, above in pairwise(used):
            if above - below > WIDE_GAP or (not users[below + 1] and users[below] > 1):
                reason = "this item has no" if users[below + 1] else "no item has a"
                beyond = [code for code in used if code > below]
                _refuse(codes, scale, beyond, f"{reason} response of {codes.written(below + 1)}", "options")
        if len(codes.values) < 100 or len(codes.names) < 4 or used[-1] < 2:
            continue
        others = np.delete(codes.highest, scale)
        if len(scale) == 1 and others.min() == others.max() > 1 and 0 < counts[others[0] + 1 :].sum() <= 2:
            _refuse(codes, scale, [code for code in used if code > others[0]], "no other item has it", "options")
        if doubt_zero and len(scale) >= 4 and 0 < codes.tally[codes.highest > 1, 0].sum() <= 2 and counts[0]:
            _refuse(codes, scale, [0], "the other responses count from 1", "first_code=0")


def _refuse(codes: Codes, scale: list[int], strays: list[int], reason: str, setting: str) -> None:
    where = np.isin(codes.values, strays) & np.isin(np.arange(len(codes.names)), scale)
    codes.fail(
        where,
        f"looks like a stray code, since {reason}. Set missing=[{', '.join(map(codes.written, strays[:6]))}] if that "
        f"means no response, or set {setting} if it is a real category.",
    )


def zero_is_an_option(codes: Codes, answers: list[int], options: int | None) -> bool:
    """Whether the code 0 is the option A, or an omission before the options from 1.

    `answers` are each column's right option, from 1. An option 0 is not the rarest of all codes, and the true reading
    of the key makes the right answers the more common ones.
    """
    top = int(codes.highest.max())
    if max(answers) > top or options is not None:
        return max(answers) > top or options != top
    tally, columns = codes.tally[:, : top + 1], np.arange(len(answers))
    from_0, from_1 = (tally[columns, np.array(answers) - shift].sum() for shift in (1, 0))
    shares = tally.sum(axis=0) / np.maximum((tally > 0).sum(axis=0), 1)
    if top < 2 or (from_0 > from_1) == (shares[0] > shares[1:].min()):
        return top < 2 or bool(from_0 > from_1)
    raise InputError(
        f"{codes.source} has the codes 0 to {top}, so the key's first option may be 0 or 1. Set first_code=0 if 0 is "
        "an option. If 0 is an omission, set first_code=1 to count it as wrong, or missing=0 to leave it out."
    )
