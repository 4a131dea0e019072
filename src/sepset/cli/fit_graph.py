"""The network that `sepset fit` is to learn, from its arcs and the data's columns."""

import re
from typing import Any

from sepset.cli import arguments
from sepset.core.errors import ModelError
from sepset.core.graphs import parents_from
from sepset.data.frames import Frame
from sepset.data.measurements import identifiers
from sepset.models.network import BayesianNetwork
from sepset.models.slices import Lagged, mentions_time
from sepset.models.template import Template

OTHER_COLUMNS = "*"


def ignored(network: BayesianNetwork, frame: Frame, columns: list[str]) -> list[str]:
    """The variables that `--ignore` hides."""
    variables = dict.fromkeys(network.variables)
    names = [name for name in variables if columns and frame.header(name, variables) in columns]
    for name in names:
        if network.domain(name) is None:
            raise ModelError(
                f"--ignore leaves out {name!r}, but the model names it. Take it out of the arcs, "
                f"or make it a hidden variable with --hidden {name}=2."
            )
    return names


def unnamed_identifiers(frame: Frame, named: str, weights: str | None) -> list[str]:
    """The columns of names or row numbers that the command does not mention."""
    words = {each.strip().casefold() for each in re.split(r"->|[,;=\n]", named)}
    others = [name for name in frame.names if name.casefold() not in words]
    return [] if weights else identifiers(frame, others)


def network(
    source: BayesianNetwork | str,
    frame: Frame,
    ties: list[str] | None,
    static: list[str] | None,
    inputs: list[str] | None,
) -> BayesianNetwork:
    kind: type[BayesianNetwork]
    if isinstance(source, str):
        parts: dict[str, Any] = {"graph": _graph(source, frame), "tie": {}, "cpds": {}}
        kind = Template if mentions_time(source) or static else BayesianNetwork
    elif ties or static or inputs:
        parts, kind = source.arguments(), type(source)
    else:
        return source
    for key, texts in (("static", static), ("inputs", inputs)):
        if texts and kind is not Template:
            raise ModelError(
                "--static and --input need a dynamic network, with an arc such as x[t-1] -> x."
            )
        parts |= {key: arguments.names(texts)} if texts else {}
    for entry in ties or ():
        name, _, listed = entry.rpartition("=")
        members = arguments.names([listed])
        if len(members) < 2:
            raise ModelError(f"--tie takes two or more variables, such as r1,r2, not {entry!r}.")
        parts["tie"][name.strip() or members[0]] = members
        for member in members[1:]:  # The first one's table is where the shared one starts.
            parts["cpds"].pop(member, None)
    return kind(**parts)


def _graph(arrows: str, frame: Frame) -> dict[str, list[str]]:
    parents = parents_from(arrows)
    named = {
        frame.header(each, parents) for name in parents for each in (name, Lagged.of(name).variable)
    }
    others = [name for name in frame.names if name not in named]

    def expanded(*names: str) -> list[str]:
        return [each for name in names for each in (others if name == OTHER_COLUMNS else [name])]

    return {child: expanded(*own) for name, own in parents.items() for child in expanded(name)}
