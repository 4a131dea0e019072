"""Which variables were set in which rows."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from sepset.core.arrays import Flags
from sepset.core.errors import DataError, suggestion
from sepset.core.factor_graph import FactorGraph
from sepset.core.states import States
from sepset.data import cells
from sepset.data.coding import (
    CodedRows,
)
from sepset.data.frames import Frame, row_name
from sepset.models.network import BayesianNetwork

Interventions = str | Mapping[str, str] | None


class Group(NamedTuple):
    """Rows recorded under the same intervention, and the factors that produced them."""

    graph: FactorGraph
    rows: CodedRows
    imposed: tuple[str, ...] = ()


def rows_set(
    model: BayesianNetwork, frame: Frame, interventions: Interventions
) -> dict[str, Flags]:
    """By variable, the rows in which it was set."""
    if interventions is None:
        return {}
    if isinstance(interventions, Mapping):
        return {name: _flags(model, frame, name, column) for name, column in interventions.items()}
    header = frame.require(interventions, "the interventions")
    [column] = frame.columns([header], {})
    known = set(model.own_variables)
    codes: dict[str, list[int]] = {}
    for code, value in enumerate(column.values):
        if cells.is_blank(value, frame):
            continue
        for name in [value] if value in known else map(str.strip, re.split("[,;]", str(value))):
            if name not in known and (row := column.first_row([code])) is not None:
                if name in frame.names:
                    raise DataError(
                        f"{name!r}, in {row_name(row)} of {header!r}, is a column of the data but "
                        "not a variable of the model. Add it to the model, since setting it may "
                        "affect the others, or else leave out the rows in which it was set."
                    )
                raise DataError(
                    f"{name!r}, in {row_name(row)} of {header!r}, is not a variable."
                    f"{suggestion(name, model.own_variables)} A cell of that column names the "
                    "variables that were set in its row, or is blank."
                )
            codes.setdefault(name, []).append(code)
    return {name: np.isin(column.codes, codes[name]) for name in codes if name in known}


def _flags(model: BayesianNetwork, frame: Frame, variable: str, name: str) -> Flags:
    if variable not in model.layout.columns_of:
        model.layout.number(variable, "in interventions=")
    [column] = frame.columns([frame.require(name, f"the interventions on {variable!r}")], {})
    answers = States((0, 1, "false", "true", "no", "yes"))
    found = [0 if cells.is_blank(value, frame) else answers.match(value) for value in column.values]
    if (
        row := column.first_row(code for code, each in enumerate(found) if each is None)
    ) is not None:
        raise DataError(f"In {row_name(row)}, {name!r} must be true or false, 1 or 0, or blank.")
    return column.per_cell([bool(each and each % 2) for each in found], False)


def require_shown(model: BayesianNetwork, rows: CodedRows, intervened: Mapping[str, Flags]) -> None:
    layout = model.layout
    for name, flags in intervened.items():
        if name in layout.numbers:
            blank = rows.column(layout.numbers[name]) < 0
        else:
            own = (rows.numbers[layout.columns[each]] for each in layout.columns_of[name])
            blank = np.any([flags if each is None else np.isnan(each) for each in own], axis=0)
        if (unknown := flags & blank).any():
            raise DataError(
                f"{name!r} was set in {row_name(int(unknown.argmax()))}, but is blank there."
            )


def grouped(
    model: BayesianNetwork, rows: CodedRows, intervened: Mapping[str, Flags]
) -> list[Group]:
    layout = model.layout
    if not intervened:
        return [Group(layout.graph, rows)]
    require_shown(model, rows, intervened)
    pattern = np.zeros(len(rows), np.int64)
    for flags in intervened.values():
        pattern = np.unique(2 * pattern + flags, return_inverse=True)[1]
    groups = []
    for members in np.split(np.argsort(pattern, kind="stable"), np.bincount(pattern).cumsum())[:-1]:
        imposed = tuple(name for name, flags in intervened.items() if flags[members[0]])
        groups.append(Group(layout.graph_without(imposed), rows.take(members), imposed))
    return groups
