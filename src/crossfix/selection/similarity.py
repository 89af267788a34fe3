"""How much each patch has in common with the others. Right patches tend to resemble each other."""

import re
import zlib
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from math import sqrt

from crossfix.runs.matrix import MatrixCandidate

MOST_PAIRS = 256
"""The smallest hashes are kept, which is the same sample of every patch."""
_CHANGED_CODE = re.compile(rb"(?m)^(?!\+\+\+ |--- )[+-](?![ \t]*(?:# |//)).*")


def token_pairs(diff: bytes) -> list[int]:
    hashes = set[int]()
    for line in _CHANGED_CODE.findall(diff):
        tokens = re.findall(rb"\w+|\S", line)
        hashes.update(zlib.crc32(b" ".join([line[:1], *pair])) for pair in pairwise(tokens))
    return sorted(hashes)[:MOST_PAIRS]


def similarity(candidates: Sequence[MatrixCandidate]) -> dict[str, float]:
    """Each one's summed cosine with the others, duplicates included."""
    compared = [each for each in candidates if each.eligible and each.token_pairs]
    weights = defaultdict[int, float](float)
    for each in compared:
        for pair in each.token_pairs:
            weights[pair] += 1 / sqrt(len(each.token_pairs))
    totals = {
        each.name: sum(weights[pair] for pair in each.token_pairs) / sqrt(len(each.token_pairs)) - 1
        for each in compared
    }
    return {each.name: round(totals.get(each.name, 0), 9) for each in candidates}
