"""Models in the format of the UAI inference competitions.

A file is MARKOV or BAYES, each variable's number of states, each factor's scope, and then each
factor's table, in which the last variable varies fastest. In BAYES that variable is the child.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from itertools import pairwise
from sys import float_info

import numpy as np

from sepset.core.arrays import Flags, Floats, Ints, ints, log, starts_of
from sepset.core.errors import FormatError, ModelError, listing
from sepset.core.factor import MOST_AXES
from sepset.core.machine import require_memory
from sepset.core.states import MOST_STATES
from sepset.formats.uai_numbers import Numbers, first_word
from sepset.models.base import Model
from sepset.models.family import Family
from sepset.models.markov import MarkovNetwork, declared_domains
from sepset.models.network import BayesianNetwork
from sepset.models.potentials import Potentials
from sepset.models.table import BadRow, Table

_AS_MARKOV = "To take the tables as they are, change the file's first word to MARKOV."
_SIX_DIGITS = 1e-5
"""How far from one a row may sum merely because its numbers were printed to six digits."""


def loads(text: str) -> Model:
    kind, text = first_word(text)
    if kind not in ("MARKOV", "BAYES"):
        raise FormatError(f"A UAI model starts with MARKOV or BAYES, not with {kind[:30]!r}.")
    numbers = Numbers(text)
    count = numbers.whole(0, "the number of variables", 1)
    cards = numbers.wholes(1, count, "a variable's number of states", 1, MOST_STATES)
    scope_places = _scope_places(numbers, count + 1)
    start, variable = _scopes(numbers, scope_places, count)
    table_places = _table_places(numbers, int(scope_places[-1]), cards[variable], start)
    table_start = starts_of(np.diff(table_places) - 1)
    entries, in_logs = _entries(numbers, table_places, table_start)
    names = list(map(str, range(count)))
    model = MarkovNetwork.from_potentials(
        names,
        declared_domains(names, cards.tolist()),
        Potentials(start, variable, np.arange(len(in_logs)), table_start, entries, in_logs),
    )
    return model if kind == "MARKOV" else _directed(model, numbers, scope_places, table_places)


def _scope_places(numbers: Numbers, position: int) -> Ints:
    """Where each scope starts among the numbers, and then where the last one ends."""
    count = numbers.whole(position, "the number of factors")
    values, end, places = numbers.values.data, len(numbers), [position + 1]
    position += 1
    for _ in range(count):
        if position >= end or not 0 <= values[position] <= MOST_AXES:
            numbers.whole(position, "the size of a factor's scope", 0, MOST_AXES)
        position += int(values[position]) + 1
        places.append(position)
    if position > end:
        raise numbers.cut_off("the end of the last scope")
    return ints(places)


def _contents(places: Ints) -> Ints:
    """The positions of the numbers in runs that each start with their length."""
    return np.delete(np.arange(places[0], places[-1]), places[:-1] - places[0])


def _scopes(numbers: Numbers, places: Ints, count: int) -> tuple[Ints, Ints]:
    widths = numbers.wholes_at(places[:-1], "the size of a factor's scope", 0, MOST_AXES)
    variable = numbers.wholes_at(_contents(places), "a variable", 0, count - 1)
    members = np.sort(np.arange(len(widths)).repeat(widths) * count + variable)
    for repeated in members[1:][members[1:] == members[:-1]][:1].tolist():
        factor, twice = divmod(repeated, count)
        raise numbers.error(places[factor], f"This scope has the variable {twice} twice.")
    return starts_of(widths), variable


def _table_places(numbers: Numbers, first: int, cards: Ints, start: Ints) -> Ints:
    """Where each table starts among the numbers, and then where the last one ends."""
    with np.errstate(over="ignore"):  # In floats, an absurd size cannot wrap round.
        products = np.multiply.reduceat(np.append(cards, 1.0), start[:-1])
    sizes = np.where(np.diff(start) > 0, products, 1.0)
    places = first + starts_of(np.minimum(sizes, len(numbers)).astype(np.int64) + 1)
    present = places[:-1][places[:-1] < len(numbers)]
    for factor in np.flatnonzero(numbers.values[present] != sizes[: len(present)])[:1].tolist():
        raise numbers.error(
            places[factor],
            f"Expected the size of the table of factor {factor}, which is {sizes[factor]:.15g} by "
            f"its scope, not {numbers.values[places[factor]]:.15g}.",
        )
    if places[-1] > len(numbers):
        factor = int(np.searchsorted(places, len(numbers), "right")) - 1
        raise numbers.cut_off(f"all {sizes[factor]:.15g} entries of the table of factor {factor}")
    numbers.require_end(int(places[-1]), "the last table")
    return places


def _entries(numbers: Numbers, places: Ints, table_start: Ints) -> tuple[Floats, Flags]:
    """The tables end to end, and which are in logarithms because a float cannot hold an entry."""
    positions = _contents(places)
    entries = numbers.values[positions]
    extreme = np.searchsorted(positions, ints(numbers.beyond_floats))
    entries[extreme] = 1
    right = (entries >= 0) & (entries < np.inf)
    if not right.all():
        wrong = int(right.argmin())
        raise numbers.error(
            positions[wrong], f"An entry must be finite and not negative, not {entries[wrong]}."
        )
    in_logs = np.zeros(len(places) - 1, bool)
    if extreme.size:
        in_logs[np.searchsorted(table_start, extreme, "right") - 1] = True
        entries = np.where(in_logs.repeat(np.diff(table_start)), log(entries), entries)
        entries[extreme] = list(numbers.beyond_floats.values())
    return entries, in_logs


def _directed(
    model: MarkovNetwork, numbers: Numbers, scope_places: Ints, table_places: Ints
) -> BayesianNetwork:
    tables: dict[str, Table] = {}
    rescaled = []
    for index, factor in enumerate(model.factors):
        axes = factor.variables
        if not axes or axes[-1] in tables:
            fault = f"A second scope ends with the child {axes[-1]}" if axes else "A scope is empty"
            raise numbers.error(scope_places[index], f"{fault}. {_AS_MARKOV}")
        if factor.in_logs:
            message = f"This table has an entry beyond the range of a float. {_AS_MARKOV}"
            raise numbers.error(table_places[index], message)
        family = Family(axes[-1], axes, tuple(map(factor.states, axes)))
        try:
            tables[family.name] = Table.checked(family, factor.values)
        except BadRow as error:
            place = table_places[index] + 1 + error.row * family.shape[-1]
            raise numbers.error(place, f"{error} {_AS_MARKOV}") from None
        if np.abs(factor.values.sum(axis=-1) - 1).max() > _SIX_DIGITS:
            rescaled.append(family.name)
    if lacking := [name for name in model.variables if name not in tables]:
        raise FormatError(f"No scope ends with the child {lacking[0]}. {_AS_MARKOV}")
    graph = {name: tables[name].parents for name in model.variables}
    try:
        network = BayesianNetwork(graph, model.layout.states, tables)
    except ModelError as error:
        raise FormatError(f"{error} {_AS_MARKOV}") from None
    if rescaled:
        warnings.warn(
            f"Rows in the tables of {listing(rescaled)} sum only roughly to 1, and were rescaled. "
            f"{_AS_MARKOV}",
            stacklevel=5,
        )
    return network


def dumps(model: Model) -> Iterator[str]:
    """Variables and states become their positions, and each factor gets a copy of its table."""
    markov = MarkovNetwork.from_network(model) if isinstance(model, BayesianNetwork) else model
    assert isinstance(markov, MarkovNetwork)
    entries = int(markov.layout.graph.arrays.size.sum())
    require_memory(50 * entries, "A UAI file of this model", "Save as .json, which shares tables.")
    own, values = markov.potentials, _values(markov).tolist()
    yield f"{'MARKOV' if markov is model else 'BAYES'}\n{len(model.variables)}\n"
    yield f"{' '.join(map(str, markov.layout.graph.cards))}\n{len(own.table)}\n"
    members = list(map(str, own.variable.tolist()))
    for first, last in pairwise(own.start.tolist()):
        yield f"{' '.join([str(last - first), *members[first:last]])}\n"
    tables = [
        f"\n{last - first}\n{' '.join(map(repr, values[first:last]))}\n"
        for first, last in pairwise(own.table_start.tolist())
    ]
    yield from map(tables.__getitem__, own.table.tolist())


def _values(model: MarkovNetwork) -> Floats:
    own = model.potentials
    in_logs = own.entries_in_logs()
    with np.errstate(over="ignore"):
        values = np.where(in_logs, np.exp(own.entries), own.entries)
    lost = in_logs & (own.entries > -np.inf) & ((values < float_info.min) | (values == np.inf))
    if lost.any():
        table = np.searchsorted(own.table_start, lost.argmax(), "right") - 1
        scope = model.factors[int((own.table == table).argmax())].variables
        raise FormatError(
            f"UAI holds values, and the factor over {listing(scope) or 'nothing'} has the "
            f"logarithm {own.entries[lost][0]:g}, whose value is beyond a float. Save as .toml."
        )
    return values
