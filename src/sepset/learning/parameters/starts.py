"""Where EM begins: given values, the complete part of the data, and noise where neither helps."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from itertools import compress

import numpy as np

from sepset.core.arrays import Flags, Floats
from sepset.learning.parameters.observations import Observations
from sepset.learning.parameters.rules import Rules
from sepset.learning.parameters.sketches import Sketcher
from sepset.models.cpds.density import Density

_THIN = 0.1
"""A table that fewer than this share of the rows show in full cannot choose its prior from them."""


class Starts:
    """Flags here are by table."""

    def __init__(
        self, observations: Observations, rules: Rules, seen: Floats, likes: Mapping[str, Density]
    ) -> None:
        """`rough` is taken at the values of `likes`, which are priors, where there are any."""
        model, rows, layout = observations.model, observations.rows, rules.layout
        self._rules, self._seen, self._given = rules, seen[: layout.size], model.known_values()
        graph, starts, named = layout.graph, layout.table_start[:-1], len(layout.names)
        self.given: Flags = ~np.isnan(self._given[starts])
        informed = observations.informed
        self.untaught = [name for name in model.cpd_names if name not in informed]
        """The CPDs of which neither the variable nor any descendant is ever observed."""
        self.uninformed: Flags = np.array([name not in informed for name in layout.families], bool)
        totals = np.add.reduceat(self._seen, starts)
        self.thin: Flags = totals < _THIN * rows.total_weight
        # With partial labels, the states that no label shows are as hidden as any.
        latent = rows.blanks > len(rows) / 2
        for number in np.flatnonzero(latent & (rows.blanks < len(rows))):
            shown = np.unique(rows.codes[rows.column_of[number]])
            latent[number] = len(shown) <= graph.cards[number]
        # Of the helpers, only those that densities depend on have states that could swap.
        latent[named:] &= np.isin(
            np.arange(named, len(latent)), [v for node in layout.nodes for v in node.states]
        )
        unseen = {
            *compress(layout.names, latent.tolist()),
            *layout.columns_of.keys() & observations.hidden,
        }
        touched = {
            model.cpd_name(v)
            for v in layout.order
            if v in unseen or not unseen.isdisjoint(layout.parents[v])
        }
        touched |= {node.cpd for node in layout.nodes if latent[list(node.states)].any()}
        kinds = model.kinds
        blind = [
            name in touched or not (total or name in kinds)
            for name, total in zip(layout.families, totals.tolist(), strict=True)
        ]
        self.random: Flags = np.array(blind, bool) & ~self.given & ~self.uninformed
        # A variance of zero could not move, and would hold its neighbours still.
        self._guessed = [
            n for n in rules.densities if model.densities[n].values is None or n in model.sharp
        ]
        self._touched = [name for name in rules.densities if name in touched and name in informed]
        # Values that are the same in every state of a hidden variable would stay so.
        self._random_densities = [
            name
            for name in self._touched
            if name in self._guessed or _all_alike(model.densities[name])
        ]
        self._sketcher = (
            Sketcher(layout, {**model.densities, **likes}, rows, latent, observations.echoes)
            if layout.nodes and rows.total_weight
            else None
        )
        self._marginals = np.ones(layout.size)
        for name in np.array(list(layout.families))[self.random].tolist():
            variable = layout.families[name].variables[-1]
            column = -1 if name in kinds else rows.column_of[layout.numbers[variable]]
            table = layout.rows_of(name, self._marginals)
            if column >= 0:
                some = rows.codes[column, :: 1 + len(rows) // 10_000]
                shown = np.bincount(np.minimum(some, table.shape[1]), minlength=table.shape[1])
                table[:] = shown[: table.shape[1]] + 1 + len(some) / (20 * table.shape[1])
                table /= table.mean()

        self._staying = observations.staying()

    @property
    def has_noise(self) -> bool:
        return bool(self.random.any() or self._random_densities)

    @cached_property
    def rough(self) -> Floats:
        """Counts that show the scale of each density's numbers."""
        nothing = np.zeros(self._rules.layout.statistic_count)
        return self._sketcher.draw(np.random.default_rng(0), True) if self._sketcher else nothing

    def draw(self, first: int, stop: int, random: np.random.Generator) -> Floats:
        """The starts with these numbers. Start 0 keeps every given value exactly."""
        layout, rules = self._rules.layout, self._rules
        numbers, starts = np.arange(first, stop)[:, None], np.tile(self._given, (stop - first, 1))
        sketched = np.zeros((len(numbers), layout.size))
        # Restarts that were asked for where nothing calls for noise are all noise.
        redrawn = self._random_densities if self.has_noise else self._touched
        for index, number in enumerate(range(first, stop)):
            names = dict.fromkeys([*self._guessed, *(redrawn if number else ())])
            if self._sketcher and names.keys() & redrawn:
                counts = self._sketcher.draw(random, number % 3 < 2)
                sketched[index] = counts[: layout.size]
            elif names:
                counts = self.rough
            for name in names:
                starts[index, layout.value_places[name]] = self._guess(name, counts)
        # Bold and cautious starts take turns: wide data favours the one, and narrow the other.
        shape = np.where(numbers % 2, 1.0, 6.0)
        noise = random.gamma(shape, size=(len(numbers), layout.size)) / shape + 1e-3
        if self.has_noise:
            noisy = np.broadcast_to(layout.spread_tables(self.random), noise.shape)
            weights = self._seen + np.where(noisy, self._marginals * noise + sketched, 1.0)
            # Most hidden chains linger, and a start that does not seldom finds that they do.
            weights *= np.where(noisy & (numbers % 4 < 2), self._staying, 1.0)
            exact = layout.spread_tables(self.given)
        else:
            noisy = (numbers > 0) & layout.spread_tables(~self.uninformed)
            weights = np.where(noisy, noise, self._seen + 1)
            exact = ~noisy & layout.spread_tables(self.given)
        starts[:, : layout.size] = np.where(
            exact, self._given[: layout.size], rules.estimate(weights)
        )
        return starts

    def _guess(self, name: str, counts: Floats) -> Floats:
        layout = self._rules.layout
        density, statistics = layout.densities[name], counts[layout.statistic_places[name]]
        density = density.at(density.start())
        if not density.closed_form and name not in self._touched:
            return density.start()
        return density.estimate(density.combine(statistics, density.imagine(statistics, 0.1)))


def _all_alike(density: Density) -> bool:
    several = density.by_configuration and density.configuration_count > 1
    return several and bool((density.parts == density.parts[0]).all())
