"""The counting behind the chain rule and the product rule, for derivatives of any order."""

from collections import Counter
from collections.abc import Iterable
from functools import cache
from itertools import combinations, product

type Index = tuple[int, ...]
"""A derivative, as the sorted axes to differentiate along: () is the value, (0, 1, 1) is u_txx."""

COMBINED: Index = (-1,)
"""The key of a jet's one linear combination of derivatives."""


def closure(indices: Iterable[Index]) -> tuple[Index, ...]:
    """These derivatives and all the lower ones that the chain rule needs for them."""
    needed: set[Index] = {()}
    for index in indices:
        for order in range(len(index) + 1):
            needed.update(combinations(index, order))
    return tuple(sorted(needed, key=lambda index: (len(index), index)))


@cache
def partitions(index: Index) -> Counter[tuple[Index, ...]]:
    """The ways to split a derivative into blocks, with their counts in Faà di Bruno's formula."""
    if not index:
        return Counter({(): 1})
    ways: Counter[tuple[Index, ...]] = Counter()
    for blocks, count in partitions(index[:-1]).items():
        for i, block in enumerate((*blocks, ())):
            grown = (*blocks[:i], (*block, index[-1]), *blocks[i + 1 :])
            ways[tuple(sorted(grown))] += count
    return ways


@cache
def splits(index: Index, unordered: bool) -> Counter[tuple[Index, ...]]:
    """The ways to share a derivative between two factors, with their counts in Leibniz's rule."""
    ways: Counter[tuple[Index, ...]] = Counter()
    for goes_right in product((False, True), repeat=len(index)):
        left = tuple(axis for axis, moved in zip(index, goes_right, strict=True) if not moved)
        right = tuple(axis for axis, moved in zip(index, goes_right, strict=True) if moved)
        ways[tuple(sorted((left, right))) if unordered else (left, right)] += 1
    return ways
