"""`sepset graph`: what a model's graph says, with no need of its tables."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Annotated, Any, Literal

from typer import Argument, Option, Typer

from sepset.cli import arguments, console
from sepset.cli.arguments import Json
from sepset.core.compiler import interpreted
from sepset.core.graphs import parents_from
from sepset.core.text import printable
from sepset.graphs import comparison, equivalence, separation, triangulation
from sepset.graphs.graph import Graph
from sepset.graphs.independencies import independencies as implied
from sepset.models.base import Model, require_model
from sepset.models.network import BayesianNetwork

app = Typer(no_args_is_help=True, help="Read a graph: separation, equivalence, triangulation.")

Source = Annotated[
    str, Argument(metavar="MODEL", help='A model file, or arcs such as "a -> b; c -> b".')
]
Names = Annotated[str, Argument(metavar="VAR,...", help="One variable, or several with commas.")]


@app.command()
def separated(
    model: Source,
    a: Names,
    b: Names,
    given: Annotated[
        list[str] | None, Option("--given", "-g", metavar="VAR", help="An observed variable.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Say whether two sets of variables are separated, and if not, by which trail."""
    network = _model(model)
    sides = (arguments.variables(network, each) for each in ([a], [b], given))
    answer = separation.separated(network, *sides)
    _show({"separated": bool(answer), **asdict(answer)}, [answer], as_json)


@app.command()
def compare(
    found: Source,
    reference: Source,
    equivalence: Annotated[
        bool, Option(help="Compare the CPDAGs, since data cannot tell equivalent networks apart.")
    ] = True,
    as_json: Json = False,
) -> None:
    """Give the structural Hamming distance, precision and recall of one graph against another."""
    models = (arguments.saved_model(each) or each for each in (found, reference))
    answer = comparison.compare(*models, equivalence=equivalence)
    if as_json:
        console.show_json(asdict(answer))
    else:
        print(answer)


@app.command()
def blanket(model: Source, variables: Names, as_json: Json = False) -> None:
    """List the Markov blanket of some variables."""
    network = _model(model)
    names = separation.markov_blanket(network, arguments.variables(network, [variables]))
    _show({"blanket": names}, names, as_json)


@app.command()
def independencies(
    model: Source,
    kind: Annotated[Literal["local", "pairwise"], Option(help="Which to list.")] = "local",
    as_json: Json = False,
) -> None:
    """List the independencies that the graph implies."""
    statements = implied(_model(model), kind)
    _show({"independencies": list(map(asdict, statements))}, statements, as_json)


@app.command()
def moral(model: Source, as_json: Json = False) -> None:
    """List the edges of the moral graph."""
    _show_graph(triangulation.moral_graph, model, as_json)


@app.command()
def cpdag(model: Source, as_json: Json = False) -> None:
    """List the arcs that all equivalent networks share, and the edges that they leave open."""
    _show_graph(equivalence.cpdag, model, as_json)


@app.command()
def equivalent(model: Source, other: Source, as_json: Json = False) -> None:
    """Say whether two graphs imply the same independencies."""
    same = equivalence.i_equivalent(_model(model), _model(other))
    _show({"equivalent": same}, ["equivalent" if same else "not equivalent"], as_json)


@app.command()
def triangulate(
    model: Source,
    order: Annotated[
        str | None, Option(metavar="VAR,...", help="Every variable, in the order of elimination.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Give the induced width and the cliques of an elimination order, by default a good one."""
    network = _model(model)
    with interpreted(len(network.variables) <= 150):
        found = triangulation.triangulate(
            network, None if order is None else arguments.variables(network, [order])
        )
    document = {name: getattr(found, name) for name in ("width", "order", "fill", "cliques")}
    _show(document, [f"width {found.width}", *map(", ".join, found.cliques)], as_json)


def _model(source: str) -> Model:
    with console.showing_progress():
        model: Model = arguments.saved_model(source) or BayesianNetwork(parents_from(source))
        require_model(model)
        return model


def _show_graph(verb: Callable[[Model], Graph], source: str, as_json: bool) -> None:
    graph = verb(_model(source))
    lines = [*map(" -> ".join, graph.arcs), *map(" -- ".join, graph.edges)]
    _show({"variables": graph.variables, "arcs": graph.arcs, "edges": graph.edges}, lines, as_json)


def _show(document: dict[str, Any], lines: Any, as_json: bool) -> None:
    if as_json:
        console.show_json(document)
    else:
        print("\n".join(map(printable, lines)))
