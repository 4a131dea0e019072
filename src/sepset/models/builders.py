"""Large Markov networks from arrays. Every number here is a logarithm or an energy."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from sepset.core.arrays import Floats, Ints, ints
from sepset.core.errors import ModelError, counted, unknown
from sepset.core.factor import checked_entries
from sepset.core.graphs import names_in
from sepset.core.machine import require_memory
from sepset.core.options import amount, whole
from sepset.core.states import States
from sepset.models.markov import MarkovNetwork
from sepset.models.potentials import Potentials

_BYTES_A_VARIABLE = 400
_BYTES_AN_ENTRY = 40


def pairwise_network(
    edges: Any,
    pairwise: Any,
    unary: Any = None,
    *,
    variables: Sequence[str] | None = None,
    states: Any = None,
) -> MarkovNetwork:
    """A network whose variables all have the same k states, from log-potentials.

    edges: pairs of variables, by position, or by name if `variables` lists the names.
    pairwise: `(k, k)` for all edges or `(edges, k, k)`. An edge's first variable picks the row.
    unary: `(k,)` for all variables or `(variables, k)`.
    variables: the names. By default they are "0", "1", and so on.
    states: the labels. By default they are 0, 1, and so on.
    """
    names = None if variables is None else names_in(variables, "variables=")
    pairs = _pairs(edges, names)
    tables = checked_entries(pairwise, "pairwise", in_logs=True)
    if tables.ndim not in (2, 3):
        raise ModelError(f"pairwise needs the shape (k, k) or (edges, k, k), not {tables.shape}.")
    domain = States.declare("each variable", tables.shape[-1] if states is None else states)
    own = None if unary is None else checked_entries(unary, "unary", in_logs=True)
    if names is None:
        count = len(own) if own is not None and own.ndim > 1 else int(pairs.max(initial=-1)) + 1
        _require_room(count)
        names = tuple(map(str, range(count)))
    if not names:
        raise ModelError("A network needs at least one variable. Give edges or variables=.")
    wrong = (pairs < 0) | (pairs >= len(names)) | (pairs == pairs[:, ::-1])
    if wrong.any():
        edge = int(wrong.any(axis=1).argmax())
        raise ModelError(
            f"Edge {edge} is {tuple(pairs[edge].tolist())}, but must join two different variables "
            f"from 0 to {len(names) - 1:,}."
        )
    width = len(domain)
    return _network(
        names,
        domain,
        None if own is None else _rows(own, "unary", (len(names),), (width,)),
        Potentials.block(pairs, _rows(tables, "pairwise", (len(pairs),), (width, width)), True),
    )


def matching_network(
    scores: Any, *, variables: Sequence[str] | None = None, states: Any = None
) -> MarkovNetwork:
    """Variables that must all take different states, from their (variable, state) log-potentials.

    The names and labels are as for `pairwise_network`.
    """
    unary = checked_entries(scores, "scores", in_logs=True)
    if unary.ndim != 2 or not 0 < len(unary) <= unary.shape[1]:
        raise ModelError(
            "scores needs a row for each variable and a column for each state, and no fewer states "
            f"than variables. Its shape is {unary.shape}."
        )
    _require_room(len(unary), 2 * unary.shape[1] ** 2)
    apart = np.where(np.eye(unary.shape[1]), -np.inf, 0)
    pairs = np.column_stack(np.triu_indices(len(unary), 1))
    return pairwise_network(pairs, apart, unary, variables=variables, states=states)


def ising_grid(shape: tuple[int, int], coupling: Any, field: Any = None) -> MarkovNetwork:
    """Spins s of -1 and 1 that weigh exp(sum of coupling x s x s' + sum of field x s).

    `field` is a number, or an array of the grid's shape. For the rest see `metric_grid`.
    """
    shape, spins, unary = _grid_shape(shape), np.array([-1.0, 1.0]), None
    if field is not None:
        unary = _rows(_finite(field, "field"), "field", shape, ()) * spins
    edges = _grid_edges(shape, coupling, "coupling", np.outer(spins, spins))
    return _network(_grid_names(shape), States((-1, 1)), unary, edges)


def potts_grid(
    shape: tuple[int, int], states: Any, strength: Any, unary: Any = None
) -> MarkovNetwork:
    """A grid in which neighbours that differ cost a factor of exp(-strength). See `metric_grid`."""
    return metric_grid(shape, states, strength, unary, truncate=1)


def metric_grid(
    shape: tuple[int, int],
    states: Any,
    strength: Any,
    unary: Any = None,
    *,
    truncate: float | None = None,
) -> MarkovNetwork:
    """A grid in which neighbours in their a-th and b-th states weigh exp(-strength x |a - b|).

    shape: (rows, columns). The variables are "r0c0", "r0c1", and so on, row by row.
    states: a count, or a list of labels.
    strength: a number, or the pair of arrays (across, down), shaped `(rows, columns - 1)` and
        `(rows - 1, columns)`. Edges of equal strength share a table.
    unary: log-potentials, `(states,)` for all variables or `(rows, columns, states)`.
    truncate: the most that |a - b| counts for.
    """
    shape, domain = _grid_shape(shape), States.declare("each variable", states)
    _require_room(0, len(domain) ** 2)
    places = np.arange(len(domain), dtype=np.float64)
    distance = np.abs(places[:, None] - places)
    if truncate is not None:
        distance = np.minimum(distance, amount(truncate, "truncate"))
    if unary is not None:
        unary = _rows(checked_entries(unary, "unary", in_logs=True), "unary", shape, (len(domain),))
    edges = _grid_edges(shape, strength, "strength", -distance)
    return _network(_grid_names(shape), domain, unary, edges)


def _network(
    names: Sequence[str], domain: States, unary: Floats | None, edges: Potentials
) -> MarkovNetwork:
    if unary is not None:
        own = Potentials.block(np.arange(len(names))[:, None], unary, True)
        edges = Potentials.joined([own, edges])
    return MarkovNetwork.from_potentials(names, (domain,) * len(names), edges)


def _require_room(variables: int, entries: int = 0) -> None:
    size = _BYTES_A_VARIABLE * variables + _BYTES_AN_ENTRY * entries
    require_memory(size, "This network", "Use fewer variables, states or different tables.")


def _rows(tables: Floats, name: str, each: tuple[int, ...], table: tuple[int, ...]) -> Floats:
    """One table for all, or one for each place of an array shaped `each`, as flat rows."""
    if tables.shape not in (table, (*each, *table)):
        raise ModelError(
            f"{name} has the shape {tables.shape}, but needs {(*each, *table)}, or "
            f"{table or 'one number'} for all alike."
        )
    return tables.reshape(-1, int(np.prod(table)))


def _finite(numbers: Any, name: str) -> Floats:
    try:
        array = np.array(numbers, np.float64)
    except (TypeError, ValueError, OverflowError):
        raise ModelError(f"{name} must be a number or a rectangular array of numbers.") from None
    if not np.isfinite(array).all():
        raise ModelError(f"{name} has a number that is not finite.")
    return array


def _pairs(edges: Any, names: Sequence[str] | None) -> Ints:
    try:
        pairs = np.array(edges if isinstance(edges, np.ndarray) else list(edges))
    except (TypeError, ValueError):
        pairs = np.array(None)
    if pairs.shape in ((0,), (0, 2)):
        return np.empty((0, 2), np.int64)
    if pairs.shape[1:] != (2,) or pairs.dtype.kind not in ("iuU" if names else "iu"):
        raise ModelError(
            "edges must be a list of pairs of positions, or of the names that variables= lists."
        )
    if names and pairs.dtype.kind == "U":
        numbers = dict(zip(names, range(len(names)), strict=True))
        try:
            return ints(map(numbers.__getitem__, pairs.ravel().tolist())).reshape(-1, 2)
        except KeyError as error:
            raise unknown("variable", error.args[0], names, "in edges") from None
    return pairs.astype(np.int64)


def _grid_shape(shape: Any) -> tuple[int, int]:
    if not isinstance(shape, tuple | list) or len(shape) != 2:
        raise ModelError(f"A grid's shape is (rows, columns), not {shape!r}.")
    rows, columns = whole(shape[0], "rows", 1), whole(shape[1], "columns", 1)
    _require_room(rows * columns)
    return rows, columns


def _grid_names(shape: tuple[int, int]) -> list[str]:
    columns = [f"c{column}" for column in range(shape[1])]
    return [row + column for row in map("r{}".format, range(shape[0])) for column in columns]


def _grid_edges(shape: tuple[int, int], strength: Any, name: str, table: Floats) -> Potentials:
    """The edges across and then those down, each with its strength times `table`."""
    cells = np.arange(shape[0] * shape[1]).reshape(shape)
    ends = [(cells[:, :-1], cells[:, 1:]), (cells[:-1], cells[1:])]
    pairs = np.concatenate([np.stack(pair, axis=-1).reshape(-1, 2) for pair in ends])
    if isinstance(strength, tuple | list) or (isinstance(strength, np.ndarray) and strength.ndim):
        if len(strength) != 2:
            raise ModelError(
                f"{name} must be a number or the pair (across, down), not "
                f"{counted(len(strength), 'item')}."
            )
        parts = []
        for direction, part, (first, _) in zip(("across", "down"), strength, ends, strict=True):
            rows = _rows(_finite(part, name), f"The {name} {direction}", first.shape, ())
            parts.append(np.broadcast_to(rows.ravel(), first.size))
        strengths, chosen = _distinct(np.concatenate(parts))
    else:
        strengths, chosen = _finite(strength, name).reshape(1), np.zeros(len(pairs), np.int64)
    _require_room(cells.size, len(strengths) * table.size)
    with np.errstate(over="ignore"):
        tables = np.outer(strengths, table) + 0.0  # Adding zero turns -0.0 into 0.0.
    if np.isinf(tables).any():
        raise ModelError(f"{name} is too large for a float once it is multiplied by a distance.")
    return Potentials.block(pairs, tables, True)._replace(table=chosen)


def _distinct(values: Floats) -> tuple[Floats, Ints]:
    """The different values in the order of first use, and which of them each value is."""
    if np.diff(np.sort(values)).all():
        return values, np.arange(len(values))
    _, first, inverse = np.unique(values, return_index=True, return_inverse=True)
    return values[np.sort(first)], first.argsort().argsort()[inverse]
