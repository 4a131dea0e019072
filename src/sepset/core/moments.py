"""The weight, mean and scatter of some points, kept so that no large sums cancel.

A record is `[weight, mean..., scatter...]`. The scatter is the lower half of a square, or only its
diagonal.
"""

import numpy as np

from sepset.core.arrays import Floats
from sepset.core.compiler import helper

_at = np.uint64


@helper
def record_size(width: int, diagonal: bool) -> int:
    return 1 + width + (width if diagonal else width * width)


@helper
def add_point(
    records: Floats, at: int, point: Floats, width: int, diagonal: bool, weight: float
) -> None:
    """Add a point of positive weight to a record, by Welford's rule. It spoils `point`."""
    before = records[_at(at)]
    records[_at(at)] = before + weight
    share, mean, scatter = weight / (before + weight), at + 1, at + 1 + width
    for i in range(width):
        apart = point[_at(i)] - records[_at(mean + i)]
        point[_at(i)] = apart
        records[_at(mean + i)] += share * apart
        apart *= share * before
        if diagonal:
            records[_at(scatter + i)] += apart * point[_at(i)]
        else:
            for j in range(i + 1):
                records[_at(scatter + i * width + j)] += apart * point[_at(j)]
