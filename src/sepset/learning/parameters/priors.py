"""From the `prior=` option to pseudocounts."""

from __future__ import annotations

from collections.abc import Container, Mapping
from numbers import Real
from typing import Any

import numpy as np

from sepset.core import options
from sepset.core.arrays import Flags, Floats
from sepset.core.errors import ModelError, listing
from sepset.inference.queries import posterior
from sepset.learning.parameters import smoothing
from sepset.learning.parameters.rules import Rules
from sepset.models.cpds.protocol import CPD
from sepset.models.family import Family
from sepset.models.network import BayesianNetwork
from sepset.models.table import Table
from sepset.models.training import BDe, Conjugate, TablePrior

Prior = str | float | BDe | Mapping[str, Any] | None

_WEAK = 0.01
"""The imaginary rows under which a density first climbs."""


def table_priors(model: BayesianNetwork, prior: Prior) -> dict[str, TablePrior | Conjugate]:
    """Each CPD's prior. One that a mapping does not name keeps "auto"."""
    if isinstance(prior, Mapping):
        given = model.by_cpd(prior, "prior")
        return {
            name: _table_prior(model, name, given.get(name, "auto")) for name in model.cpd_names
        }
    if not isinstance(prior, str | Real | BDe | None):
        raise ModelError("Give pseudocounts, or a Conjugate, by table: prior={'name': [2, 1]}.")
    if isinstance(prior, BDe) and prior.network is not None:
        return {name: _table_prior(model, name, prior) for name in model.cpd_names}
    return dict.fromkeys(model.cpd_names, _table_prior(model, "", prior))


def _table_prior(model: BayesianNetwork, name: str, prior: Any) -> TablePrior | Conjugate:
    if isinstance(prior, str):
        if prior != "auto":
            raise ModelError(
                f"A prior is 'auto', a number to add to every count, BDe(size), or pseudocounts by "
                f"table, not {prior!r}."
            )
        return "auto"
    if prior is None or isinstance(prior, Real):
        return options.amount(0 if prior is None else prior, "A prior", 1e100)
    if isinstance(prior, BDe) and prior.network is None:
        return BDe(float(prior.size))
    own = model.kinds.get(name)
    if isinstance(prior, BDe) and prior.network and own:
        like = prior.network.cpd(model.ties.get(name, (name,))[0])
        rows = own.rows.size / own.rows.shape[-1] if own.rows else 1
        prior = Conjugate(
            like, prior.size / (own.density.configuration_count if own.density else rows)
        )
    if isinstance(prior, Conjugate):
        return _checked_conjugate(model.family(name), own, prior)
    if not isinstance(prior, BDe):
        if own and (own.density or not own.rows):
            raise ModelError(f"For {own.title}, give a number or a Conjugate, not pseudocounts.")
        return _explicit(model.layout.families[name], prior)
    assert prior.network
    variables = model.ties.get(name, (name,))
    shares = [prior_joint(prior.network, model, (*model.parents(v), v)) for v in variables]
    imagined: Floats = prior.size * np.mean(shares, axis=0)
    return imagined


def _checked_conjugate(family: Family, own: CPD | None, prior: Conjugate) -> Conjugate:
    if own is None and (isinstance(prior.cpd, Table) or not isinstance(prior.cpd, CPD)):
        return Conjugate(Table.checked(family, prior.cpd), prior.rows)
    like = prior.cpd.bind(family) if own and type(prior.cpd) is type(own) else None
    sizes = [(each.rows, each.density and each.density.size) for each in (own, like) if each]
    if not like or not like.has_values or sizes[0] != sizes[1]:
        raise ModelError(
            f"The prior of {family.name!r} needs a CPD of its own kind and form, with values."
        )
    return Conjugate(like, prior.rows)


def _explicit(family: Family, numbers: Any) -> Floats:
    one_row = Family(family.name, family.variables[-1:], family.domains[-1:])
    entries = numbers.values() if isinstance(numbers, Mapping) else numbers
    for_every_row = np.iterable(entries) and all(isinstance(each, Real) for each in entries)
    array = (one_row if for_every_row else family).array(numbers)
    if not ((array >= 0) & (array <= 1e100)).all():
        raise ModelError(f"The pseudocounts of {family.name!r} must be finite, and zero or more.")
    return np.broadcast_to(array, family.shape).flatten()


def prior_joint(
    network: BayesianNetwork, model: BayesianNetwork, variables: tuple[str, ...]
) -> Floats:
    """The prior network's distribution over `variables`, in the order of the model's states."""
    numbers = [network.layout.number(name, "in the prior network") for name in variables]
    places = []
    for name in variables:
        theirs = network.states(name)
        found = [theirs.match(state) for state in model.states(name)]
        if len(set(found) - {None}) != len(theirs) or None in found:
            raise ModelError(
                f"The prior network gives {name!r} the states {listing(theirs)}, but the model and "
                f"the data give it {listing(model.states(name))}. Declare the same in states=."
            )
        places.append(np.array(found))
    joint = posterior(network, numbers, None, None).reshape([len(each) for each in places])
    aligned: Floats = joint[np.ix_(*places)].reshape(-1)
    return aligned


class Priors:
    """The CPDs' priors as pseudocounts. `rough` counts give densities their scale."""

    def __init__(
        self,
        priors: Mapping[str, TablePrior | Conjugate],
        rules: Rules,
        rough: Floats | None = None,
        shown: Mapping[str, float] | None = None,
        scarce: Container[str] = (),
    ) -> None:
        """`shown` is, by density, the share of its expected rows that really show its numbers.

        `scarce` ones may have a single row, on which they would shrink without end.
        """
        self._scarce = scarce
        layout, self._rules, self._shown = rules.layout, rules, shown or {}
        self._rough = np.zeros(layout.statistic_count) if rough is None else rough
        self.by_table = {
            name: self._spelt_out(name, prior) if isinstance(prior, Conjugate) else prior
            for name, prior in priors.items()
        }
        own = [self.by_table[name] for name in layout.families]
        self.automatic: Flags = np.array([isinstance(prior, str) for prior in own], bool)
        sizes = np.diff(layout.table_start).tolist()
        stated = layout.spread_tables(np.array(list(map(_evenly, own, sizes)), float))
        for place, prior in zip(layout.places.values(), own, strict=True):
            if isinstance(prior, np.ndarray):
                stated[place] = prior[: place.stop - place.start]
        self.stated = rules.average(stated) * rules.learned

    def _spelt_out(self, name: str, prior: Conjugate) -> Floats:
        """The rows' pseudocounts, and then the density's statistics."""
        layout, like = self._rules.layout, prior.cpd
        parts = [np.empty(0), *([like.table.values.reshape(-1) * prior.rows] if like.table else [])]
        if like.density:
            rough = self._rough[layout.statistic_places[name]]
            parts.append(layout.densities[name].imagine(rough, prior.rows, like.density))
        return np.concatenate(parts)

    @property
    def waits(self) -> bool:
        """Whether some density's prior is better chosen from its final statistics."""
        densities = self._rules.layout.densities
        return any(
            isinstance(self.by_table[n], str) and densities[n].closed_form
            for n in self._rules.densities
        )

    def _imagined(self, name: str, counts: Floats | None) -> Floats:
        """With no `counts` yet, "auto" only keeps the fit from degenerating."""
        layout, prior = self._rules.layout, self.by_table[name]
        density, place = layout.densities[name], layout.statistic_places[name]
        if isinstance(prior, np.ndarray):
            return prior[len(prior) - density.statistics_size :]
        if not isinstance(prior, str):
            rows = _evenly(prior, density.configuration_count)
            return (
                density.imagine(self._rough[place], rows)
                if rows
                else np.zeros(density.statistics_size)
            )
        if not density.closed_form:
            return density.imagine(self._rough[place], None)
        if counts is None:
            return density.imagine(self._rough[place], 1.0 if name in self._scarce else _WEAK)
        share = self._shown.get(name)
        return density.imagine(
            density.scaled(counts[place], share) if share else counts[place], None
        )

    def weak(self, tables: Flags) -> Floats:
        """For the flagged tables, one imaginary observation in each row."""
        layout = self._rules.layout
        weak: Floats = layout.spread_tables(tables / layout.widths) * self._rules.learned
        return weak

    def choose(self, counts: Floats, undecided: Flags | None = None) -> Floats:
        """Pseudocounts that suit these counts, unless they are yet to be inferred.

        In that case the `undecided` tables, and the densities, make do with weak ones.
        """
        layout, weak = (
            self._rules.layout,
            self.automatic & (False if undecided is None else undecided),
        )
        pseudocounts = np.zeros(layout.statistic_count)
        pseudocounts[: layout.size] = self.stated
        if self.automatic.any():
            chosen = smoothing.choose(self._rules, counts[: layout.size], self.automatic & ~weak)
            pseudocounts[: layout.size] += chosen + self.weak(weak)
        for name in self._rules.densities:
            pseudocounts[layout.statistic_places[name]] = self._imagined(
                name, counts if undecided is None else None
            )
        return pseudocounts

    def describe(self, pseudocounts: Floats) -> dict[str, str]:
        layout = self._rules.layout
        starts = layout.table_start[:-1]
        learned_rows = np.add.reduceat(
            layout.row_sums(self._rules.learned) > 0, layout.first_row[:-1], dtype=int
        )
        strengths = np.add.reduceat(pseudocounts[: layout.size], starts) / np.maximum(
            learned_rows, 1
        )
        tables = zip(layout.families, strengths.tolist(), learned_rows.tolist(), strict=True)
        found = {
            name: _describe(self.by_table[name], strength)
            for name, strength, rows in tables
            if rows
        }
        return {
            name: _describe_density(self.by_table[name]) for name in self._rules.densities
        } | found


def _evenly(prior: TablePrior, places: int) -> float:
    """What a prior that is one number adds to each of so many places."""
    return (
        prior.size / places
        if isinstance(prior, BDe)
        else prior
        if isinstance(prior, float)
        else 0.0
    )


def _describe_density(prior: TablePrior) -> str:
    if isinstance(prior, float) and prior:
        return f"imaginary rows({prior:g})"
    return "conjugate" if isinstance(prior, np.ndarray) else _describe(prior, 0).partition(":")[0]


def _describe(prior: TablePrior, strength: float) -> str:
    if isinstance(prior, BDe):
        return f"BDe({prior.size:g})"
    if isinstance(prior, float):
        return f"Laplace({prior:g})" if prior else "none"
    kind = "auto" if isinstance(prior, str) else "pseudocounts"
    return f"{kind}: worth {strength:.3g} observations a row"
