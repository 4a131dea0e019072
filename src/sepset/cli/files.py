"""`sepset inspect` and `sepset convert`."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from sepset import formats
from sepset.cli import arguments, console
from sepset.cli.arguments import (
    EvidenceFile,
    Given,
    Json,
    MemoryGb,
    ModelFile,
    ModelOutput,
    Order,
    Seconds,
)
from sepset.cli.asking import is_small
from sepset.cli.tables import named
from sepset.core.compiler import interpreted
from sepset.core.errors import FormatError, ImpossibleEvidence, NoExactMethod, TooLarge
from sepset.core.factor import Factor
from sepset.inference.conversion import to_bayesian, to_markov
from sepset.models.base import Model, require_model
from sepset.models.dynamic import DynamicNetwork, template_of
from sepset.models.markov import MarkovNetwork
from sepset.models.network import BayesianNetwork, as_tables, require_network
from sepset.models.template import Template
from sepset.plans import plan
from sepset.views import documents, text


def inspect(
    model: ModelFile,
    names: Annotated[
        list[str] | None,
        Argument(metavar="VARIABLE", help="Show only these variables' tables."),
    ] = None,
    tables: Annotated[bool, Option("--tables", help="Show every table too.")] = False,
    cliques: Annotated[bool, Option("--cliques", help="List the plan's cliques too.")] = False,
    given: Given = None,
    evidence: EvidenceFile = None,
    as_json: Json = False,
    order: Order = None,
    memory_gb: MemoryGb = None,
    seconds: Seconds = None,
) -> None:
    """Show a model's variables and tables, how it was fitted, and what exact answers would cost.

    Example: sepset inspect alarm.bif HR
    """
    with console.showing_progress():
        network = named(formats.read(model))
        if isinstance(network, Template) and (given or evidence or cliques):
            require_model(DynamicNetwork.of(network))
        chosen, found = arguments.variables(network, names), None
        observed = arguments.observations(network, given, evidence)
        method = arguments.method(network, order, memory_gb, seconds)
        has_states = isinstance(network, MarkovNetwork) or _can_be_planned(
            require_network(network, "inspect")
        )
        if has_states and (as_json or cliques or observed or not chosen):
            with (
                interpreted(is_small(network)),
                suppress(*() if observed else [ImpossibleEvidence, NoExactMethod, TooLarge]),
            ):
                found = plan(network, observed, method=method)
    if as_json:
        document = _document(network, chosen, tables)
        console.show_json(document | {"plan": found and documents.plan(found)})
    else:
        parts = [
            "" if chosen else text.overview(network),
            text.plan(found, every_clique=cliques) if found else "",
            _tables(network, chosen, tables),
        ]
        print("\n\n".join(filter(None, parts)))


def _can_be_planned(model: BayesianNetwork) -> bool:
    if isinstance(model, Template):
        return False
    if model.kinds:
        return bool(model.declared_states) and len(model.cpds) == len(model.cpd_names)
    return len(model.declared_states) == len(model.variables)


def _document(model: Model, chosen: list[str], every_table: bool) -> dict[str, Any]:
    if isinstance(model, MarkovNetwork):
        return documents.markov_overview(model, _factors(model, chosen, every_table))
    network = require_network(model, "inspect")
    return documents.overview(network, chosen or (_with_values(network) if every_table else ()))


def _tables(model: Model, chosen: list[str], every_table: bool) -> str:
    if isinstance(model, MarkovNetwork):
        return text.factors(_factors(model, chosen, every_table), sys.maxsize)
    network = require_network(model, "inspect")
    return text.tables(
        network, chosen or (_with_values(network) if every_table else ()), sys.maxsize
    )


def _with_values(network: BayesianNetwork) -> list[str]:
    return [name for name, cpd in network.cpds.items() if not cpd.is_input]


def _factors(model: MarkovNetwork, chosen: list[str], every_table: bool) -> Sequence[Factor]:
    return model.factors if every_table and not chosen else model.factors_over(chosen)


def convert(
    model: ModelFile,
    destination: Annotated[Path | None, Argument(metavar="OUTPUT", help="The same as -o.")] = None,
    output: ModelOutput = None,
    to: Annotated[
        Literal["bayesian", "markov", "tables"] | None,
        Option(help="Write the same distribution as this kind of network, or with tables only."),
    ] = None,
    unroll: Annotated[
        int | None,
        Option(
            min=1,
            metavar="STEPS",
            help="Write so many steps of a dynamic network as a Bayesian one.",
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Write a model in another format, chosen by the extension.

    Example: sepset convert alarm.bif alarm.toml
    """
    path = destination or output
    if path is None or (destination and output):
        raise FormatError("Name one file to write, as in: sepset convert alarm.bif alarm.toml")
    with console.showing_progress():
        network = formats.read(model)
        if unroll is not None:
            network = DynamicNetwork.of(template_of(network, "--unroll")).unroll(unroll)
        if to:
            require_model(network)
        if to == "tables":
            network = as_tables(network)
        elif to:
            network = to_markov(network) if to == "markov" else to_bayesian(network)
    console.save_model(network, path)
    if as_json:
        console.show_json({"output": str(path), "variables": len(network.variables)})
