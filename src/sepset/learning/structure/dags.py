"""Structures as squares of flags: `parents[child, parent]`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from sepset.core.arrays import Flags, Ints
from sepset.core.errors import ModelError
from sepset.core.graphs import topological_order


def arcs_of(parents: Flags) -> list[tuple[int, int]]:
    """As (child, parent)."""
    return [divmod(arc, len(parents)) for arc in np.flatnonzero(parents).tolist()]


def listed(parents: Flags, names: Sequence[Any]) -> dict[Any, tuple[Any, ...]]:
    found: dict[Any, list[Any]] = {name: [] for name in names}
    for child, parent in arcs_of(parents):
        found[names[child]].append(names[parent])
    return {name: tuple(own) for name, own in found.items()}


def parents_first(parents: Flags, preferred: Ints) -> Ints:
    own = listed(parents, range(len(parents)))
    return np.array(topological_order({child: own[child] for child in preferred.tolist()}))


def has_cycle(parents: Flags) -> bool:
    try:
        topological_order(listed(parents, list(map(str, range(len(parents))))))
    except ModelError:
        return True
    return False


def ancestors(parents: Flags) -> Flags:
    """With each variable itself. There may be cycles."""
    reach = parents | np.eye(len(parents), dtype=bool)
    while not reach.all():
        further = (steps := reach.astype(np.float32)) @ steps > 0
        if (further == reach).all():
            break
        reach = further
    return reach
