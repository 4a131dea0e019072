"""What the user knows about the arcs beforehand."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from math import log
from typing import Any

import numpy as np

from sepset.core import options
from sepset.core.arrays import Flags, Floats
from sepset.core.errors import ModelError, counted, unknown
from sepset.core.graphs import names_in, parents_from, topological_order
from sepset.graphs.graph import Pair, checked_pairs
from sepset.learning.structure.dags import listed
from sepset.models.slices import Lagged

Arcs = Any
"""Arrow text, (parent, child) pairs, a mapping from variable to parents, a network or a `Graph`."""
Tiers = str | Sequence[str | Iterable[str]] | None
ArcPrior = float | Mapping[Pair | str, float] | None

ANY = "*"


@dataclass(frozen=True, eq=False)
class Limits:
    """Squares with a row for each child and a column for each parent."""

    allowed: Flags
    required: Flags
    start: Flags
    """With the required arcs."""
    explained: int
    """How many variables get a CPD. The others, which come last, are in the past."""
    max_parents: int | None = None
    log_odds: Floats | None = None
    """What the prior over structures adds to the score for each arc."""

    def without(self, arcs: Flags) -> Limits:
        return replace(self, allowed=self.allowed & ~arcs)


@dataclass(frozen=True)
class Knowledge:
    """The options of `learn` that speak of arcs."""

    require: Arcs = None
    forbid: Arcs = None
    tiers: Tiers = None
    max_parents: int | None = None
    start: Arcs = None
    arc_prior: ArcPrior = None

    @staticmethod
    def arcs(arcs: Arcs, names: Sequence[str], option: str) -> Flags:
        return _Squares(names)(arcs, option)

    def limits(self, names: Sequence[str], explained: int, odds: float, hub: str | None) -> Limits:
        """The `hub` is a parent of all the others.

        `odds` are those of an arc, unless `arc_prior` says otherwise.
        """
        square, past = _Squares(names), np.arange(len(names)) >= explained
        required, start = (
            square(self.require, "require=", explained),
            square(self.start, "start=", explained),
        )
        bans = {
            "forbid= rules it out": square(self.forbid, "forbid="),
            "it leads to an earlier tier": square.against(self.tiers),
            "it points back in time": past[:, None],
        }
        if hub is not None:
            required[:explained, place := square.index(hub, "the target")] = True
            required[place, place] = False
        allowed = ~np.eye(len(names), dtype=bool)
        for reason, banned in bans.items():
            allowed &= ~banned
            for kind, arcs in (("is required", required), ("is in start=", start)):
                if (clash := arcs & banned).any():
                    child, parent = np.argwhere(clash)[0]
                    raise ModelError(
                        f"The arc {names[parent]} -> {names[child]} {kind}, but {reason}."
                    )
        start |= required
        if start.any():
            topological_order(listed(start, names))
        if self.max_parents is not None:
            counts = start.sum(axis=1)
            if counts.max() > options.whole(self.max_parents, "max_parents"):
                raise ModelError(
                    f"{names[counts.argmax()]!r} is given {counted(counts.max(), 'parent')} from "
                    f"the start, but max_parents is {self.max_parents}."
                )
        log_odds = square.log_odds(self.arc_prior, odds)
        return Limits(allowed, required, start, explained, self.max_parents, log_odds)


class _Squares:
    def __init__(self, names: Sequence[str]) -> None:
        self._place = {name: index for index, name in enumerate(names)}

    def index(self, name: str, option: str) -> int | slice:
        for spelt in (name, Lagged.of(name).name):
            if spelt in self._place:
                return self._place[spelt]
        if name != ANY:
            raise unknown("variable", name, self._place, f"in {option}")
        return slice(None)

    def __call__(self, arcs: Arcs, option: str, children: int | None = None) -> Flags:
        """As a child, `ANY` is the first so many."""
        square = np.zeros((len(self._place),) * 2, bool)
        for name in parents_from(arcs) if isinstance(arcs, str | Mapping) else ():
            self.index(name, option)
        for parent, child in _pairs(arcs, option):
            row = self.index(child, option)
            square[
                slice(children) if isinstance(row, slice) else row, self.index(parent, option)
            ] = True
            if parent == child != ANY:
                raise ModelError(f"In {option}, {child!r} cannot be its own parent.")
        np.fill_diagonal(square, False)
        return square

    def against(self, tiers: Tiers) -> Flags:
        """The arcs from a later tier to an earlier one."""
        if isinstance(tiers, str):
            tiers = [[name.strip() for name in tier.split(",")] for tier in tiers.split("->")]
        if not isinstance(tiers, Sequence | None):
            raise ModelError("tiers= is a list of lists of variables, with the earliest first.")
        level, rest = np.full(len(self._place), np.nan), np.nan
        for number, tier in enumerate(tiers or ()):
            for name in names_in(sorted(tier) if isinstance(tier, set) else tier, "A tier"):
                if isinstance(place := self.index(name, "tiers="), slice):
                    rest = number
                elif np.isnan(level[place]):
                    level[place] = number
                else:
                    raise ModelError(f"{name!r} is in two tiers.")
        level[np.isnan(level) & [not Lagged.of(name).lag for name in self._place]] = rest
        return np.asarray(level[:, None] < level)

    def log_odds(self, prior: ArcPrior, odds: float) -> Floats | None:
        if prior is None and odds == 1:
            return None
        square = np.full((len(self._place),) * 2, log(odds))
        chances: Any = (
            prior if isinstance(prior, Mapping) else {} if prior is None else {None: prior}
        )
        for arcs, chance in chances.items():
            chance = options.fraction(chance, "The probability in arc_prior=")
            square[... if arcs is None else self([arcs], "arc_prior=")] = log(chance / (1 - chance))
        np.fill_diagonal(square, 0)
        return square


def _pairs(arcs: Arcs, option: str) -> Iterable[Pair]:
    if arcs is None:
        return ()
    if isinstance(arcs, str | Mapping):
        pairs = [(parent, child) for child, own in parents_from(arcs).items() for parent in own]
        lone = parents_from(arcs).keys() - set(chain(*pairs))
        if lone and isinstance(arcs, str) and option != "start=":
            raise ModelError(f'{option} takes arcs such as "a -> b", not {min(lone)!r}.')
        return pairs
    if hasattr(arcs, "arcs"):
        if getattr(arcs, "edges", ()):
            raise ModelError(f"{option} takes arcs, and this graph has undirected edges.")
        return tuple(arcs.arcs)
    if not isinstance(arcs, Iterable):
        raise ModelError(f'{option} takes arcs such as "a -> b" or [("a", "b")], not {arcs!r}.')
    return [
        pair
        for each in arcs
        for pair in (
            _pairs(each, option)
            if isinstance(each, str)
            else [(ANY, ANY)]
            if each == (ANY, ANY)
            else checked_pairs([each], f"arcs of {option[:-1]}")
        )
    ]
