"""Balanced assignments of traits and keys to forced-choice items."""

import math
from collections import Counter
from functools import lru_cache
from itertools import combinations

Design = list[tuple[int, ...]]


@lru_cache(maxsize=32)
def balanced_design(sizes: tuple[int, ...], traits: int, mixed: bool) -> Design:
    """Return each item's signed traits.

    The first half of the items is keyed positively and the rest negatively. Mixed keying then reverses statements
    in about half of the items of each half, sharing the reversals evenly among the traits.
    """
    if max(sizes) > traits:
        raise ValueError(f"an item of {max(sizes)} statements needs as many traits, but there are {traits}")
    repeats_all = len(set(sizes)) == 1 and len(sizes) % math.comb(traits, sizes[0]) == 0
    blocks = _all_combinations(sizes, traits) if repeats_all else _even_pairs(sizes, traits)
    positive = (len(blocks) + 1) // 2
    design: Design = []
    for half, sign in ((blocks[:positive], 1), (blocks[positive:], -1)):
        reversals: Counter[int] = Counter()
        last = {trait: number for number, block in enumerate(half) for trait in block if number % 2 == 0}
        for number, block in enumerate(half):
            by_need = sorted(block, key=lambda trait: (reversals[trait], last.get(trait, 0)))
            reverse = by_need[: len(block) // 2] if mixed and number % 2 == 0 else []
            reversals.update(reverse)
            design.append(tuple(-sign * trait if trait in reverse else sign * trait for trait in block))
    return design


def _all_combinations(sizes: tuple[int, ...], traits: int) -> Design:
    every = list(combinations(range(1, traits + 1), sizes[0]))
    return every * (len(sizes) // len(every))


def _even_pairs(sizes: tuple[int, ...], traits: int) -> Design:
    """Fill each item with the traits that have been used least, and have met its other traits least."""
    uses: Counter[int] = Counter()
    meetings: Counter[tuple[int, int]] = Counter()
    blocks: Design = []
    for size in sizes:
        block: list[int] = []
        for _ in range(size):
            others = [trait for trait in range(1, traits + 1) if trait not in block]
            block.append(min(others, key=lambda t: (uses[t], sum(meetings[t, other] for other in block))))
        uses.update(block)
        meetings.update((first, second) for first in block for second in block)
        blocks.append(tuple(sorted(block)))
    return blocks
