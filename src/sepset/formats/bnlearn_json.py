"""The Gaussian and conditional Gaussian networks of the bnlearn repository, as JSON.

A list of one item may be a bare value. A conditional Gaussian has an `sd` where a plain one has a
`variance`, and numbers its configurations with the first discrete parent fastest.
"""

from __future__ import annotations

from itertools import product
from typing import Any

import msgspec

from sepset.core.errors import FormatError, listing, unknown
from sepset.models.cpds.gaussian import Gaussian
from sepset.models.network import BayesianNetwork

_INTERCEPT = "(Intercept)"

_Numbers = float | list[float] | dict[str, float]


class _Node(msgspec.Struct):
    parents: str | list[str] = []
    levels: str | list[str] | None = None
    cpt: dict[str, float | dict[str, float]] | None = None
    dlevels: dict[str, str | list[str]] = {}
    coefficients: dict[str, _Numbers] = {}
    variance: _Numbers | None = None
    sd: _Numbers | None = None


class _File(msgspec.Struct):
    nodes: str | list[str]
    cpds: dict[str, Any]


def is_one(document: Any) -> bool:
    return (
        isinstance(document, dict) and "sepset" not in document and {"nodes", "cpds"} <= {*document}
    )


def from_document(document: Any) -> BayesianNetwork:
    where, nodes = "", {}
    try:
        file = msgspec.convert(document, _File)
        for name in _listed(file.nodes):
            where = f"In cpds.{name}: "
            nodes[name] = msgspec.convert(file.cpds.get(name), _Node)
    except msgspec.ValidationError as error:
        raise FormatError(f"{where}{error}.") from None
    parents = {name: _listed(node.parents) for name, node in nodes.items()}
    for name in parents:
        for parent in (each for each in parents[name] if each not in nodes):
            raise unknown("node", parent, nodes, f"a parent of {name!r}")
    states = {name: _listed(node.levels) for name, node in nodes.items() if node.levels}
    cpds = {
        name: (_table if name in states else _gaussian)(name, node, parents[name], states)
        for name, node in nodes.items()
    }
    return BayesianNetwork(parents, states, cpds)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _table(name: str, node: _Node, parents: list[str], states: dict[str, list[str]]) -> Any:
    if not parents:
        return node.cpt
    rows = {label.replace(", ", ","): row for label, row in (node.cpt or {}).items()}
    table = {}
    for key in product(*(states.get(parent, ()) for parent in parents)):
        label = ",".join(map("{}={}".format, parents, key)).replace(", ", ",")
        if label not in rows:
            raise FormatError(f"The table of {name!r} has no row for {label}.")
        table[key] = rows[label]
    return table


def _gaussian(name: str, node: _Node, parents: list[str], states: dict[str, list[str]]) -> Gaussian:
    discrete = [parent for parent in parents if parent in states]
    levels = [_listed(node.dlevels.get(parent, states[parent])) for parent in discrete]

    def by_state(numbers: _Numbers | None) -> Any:
        if numbers is None:
            return None
        listed = (
            [numbers.get(str(i)) for i in range(len(numbers))]
            if isinstance(numbers, dict)
            else _listed(numbers)
        )
        keys = [key[::-1] for key, _ in zip(product(*levels[::-1]), [*listed, None], strict=False)]
        if len(keys) != len(listed) or None in listed:
            raise FormatError(
                f"{name!r} needs a number, counted from 0, for each joint state of its discrete "
                f"parents ({listing(discrete) or 'it has none'})."
            )
        return dict(zip(keys, listed, strict=True))

    slopes = {parent: by_state(each) for parent, each in node.coefficients.items()}
    if _INTERCEPT not in slopes:
        raise FormatError(
            f"{name!r} has neither levels nor an {_INTERCEPT} among its coefficients."
        )
    return Gaussian(slopes.pop(_INTERCEPT), by_state(node.variance), slopes, sd=by_state(node.sd))
