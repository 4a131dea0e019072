"""The options that describe a network to be fitted, and the network that they describe."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from typer import Option

from sepset.cli import arguments, fit_graph, fit_options
from sepset.cli.arguments import READING, SEQUENCES
from sepset.core.graphs import parents_from
from sepset.data.frames import Frame
from sepset.models.dynamic import as_model, network_of
from sepset.models.slices import Lagged

_MODEL, EM = "The model", "EM, for blanks and hidden variables"

Hidden = Annotated[
    list[str] | None,
    Option(
        metavar="VAR=COUNT",
        help="A variable that is never observed, and how many states it has (or VAR=A,B).",
        rich_help_panel=_MODEL,
    ),
]
DeclaredStates = Annotated[
    list[str] | None,
    Option(
        metavar="VAR=A,B",
        help="A variable's states, in order. By default they come from the data.",
        rich_help_panel=_MODEL,
    ),
]
Types = Annotated[
    list[str] | None,
    Option(
        "--type",
        metavar="VAR=TYPE",
        help="discrete, continuous or count. By default, many different numbers are continuous.",
        rich_help_panel=_MODEL,
    ),
]
Binning = Annotated[
    list[str] | None,
    Option(
        metavar="VAR=HOW",
        help="Bin a number: VAR=5 by quantiles, VAR=edges:18,65, or VAR=by:COLUMN by its classes.",
        rich_help_panel=_MODEL,
    ),
]
Kinds = Annotated[
    list[str] | None,
    Option(
        metavar="VAR=KIND",
        help=f"Instead of a table: {fit_options.CPD_KINDS}.",
        rich_help_panel=_MODEL,
    ),
]
Ties = Annotated[
    list[str] | None,
    Option(
        metavar="VAR,VAR",
        help="Variables that share one table. NAME=VAR,VAR names it.",
        rich_help_panel=_MODEL,
    ),
]
Fixed = Annotated[
    list[str] | None,
    Option(metavar="VAR", help="A table of the model file to leave alone.", rich_help_panel=_MODEL),
]
Prior = Annotated[
    str,
    Option(
        "--prior",
        metavar="PRIOR",
        help="Smoothing: auto, none, a number to add to every count, or bde:SIZE.",
        rich_help_panel=_MODEL,
    ),
]
Static = Annotated[
    list[str] | None,
    Option(
        metavar="VAR",
        help="A variable that is constant in each sequence.",
        rich_help_panel=SEQUENCES,
    ),
]
Inputs = Annotated[
    list[str] | None,
    Option(
        "--input",
        metavar="VAR",
        help="A variable that is always given, and has no CPD.",
        rich_help_panel=SEQUENCES,
    ),
]
Ignore = Annotated[
    list[str] | None,
    Option(metavar="COLUMN", help="A column to leave out of *.", rich_help_panel=READING),
]
BlankState = Annotated[
    list[str] | None,
    Option(
        metavar="VAR",
        help="A variable whose blanks are a state of their own, or * for all.",
        rich_help_panel=READING,
    ),
]
Fresh = Annotated[
    bool,
    Option("--fresh", help="Do not start from the model file's tables.", rich_help_panel=EM),
]
Restarts = Annotated[
    int | None,
    Option(
        metavar="N",
        help="How many starts. By default, as many as are cheap.",
        rich_help_panel=EM,
    ),
]
MaxIter = Annotated[int, Option(metavar="N", help="The most iterations.", rich_help_panel=EM)]
Tolerance = Annotated[
    float,
    Option(
        metavar="X",
        help="Stop when nothing moves by more. 0 takes --max-iter plain steps.",
        rich_help_panel=EM,
    ),
]


@dataclass
class Described:
    """A model file or arcs, and the texts of the options that add to it."""

    source: str
    hidden: list[str] | None
    states: list[str] | None
    types: list[str] | None
    bins: list[str] | None
    cpd: list[str] | None
    tie: list[str] | None
    fixed: list[str] | None
    static: list[str] | None
    inputs: list[str] | None
    ignore: list[str] | None
    blank_state: list[str] | None
    fresh: bool

    def __post_init__(self) -> None:
        self.unseen = fit_options.declarations(self.hidden, "--hidden")
        self.saved = arguments.saved_model(self.source)
        self.notes = list[str]()

    @property
    def variables(self) -> list[str]:
        if self.saved:
            return list(network_of(self.saved).column_names)
        return [Lagged.of(name).variable for name in parents_from(self.source)]

    def model(
        self, frame: Frame, reading: Mapping[str, Any], spoken_for: Iterable[str] = ()
    ) -> tuple[Any, dict[str, Any]]:
        """With more options for `fit`. The columns that `reading` names are not variables."""
        saved = network_of(self.saved) if self.saved else None
        ignored = arguments.names(self.ignore, frame.names)
        left_out = [frame.require(name, "--ignore") for name in ignored]
        imposed, weights = reading["interventions"], reading["weights"]
        others = [weights, *(imposed.values() if isinstance(imposed, dict) else [imposed])]
        others += [*(reading["sequence"] or ()), reading["time"], *spoken_for]
        usable = frame.without([*left_out, *(frame.header(n) or n for n in others if n)])
        if not saved and fit_graph.OTHER_COLUMNS in self.variables:
            texts = (self.types, self.bins, self.states, self.cpd)
            named = ";".join([self.source, *(text for each in texts for text in each or ())])
            usable = usable.without(
                skipped := fit_graph.unnamed_identifiers(usable, named, weights)
            )
            self.notes += [
                f"* left out the column {name!r}, in which hardly two rows are alike."
                for name in skipped
            ]
        network = fit_graph.network(
            saved or self.source, usable, self.tie, self.static, self.inputs
        )
        types = fit_options.types(network, self.types, self.bins)
        if states := fit_options.declarations(self.states, "--states") | self.unseen:
            network = network.with_states(states)
        for name, kind in fit_options.cpds(network, self.cpd).items():
            network = network.with_cpd(network.cpd_name(name, "in --cpd"), kind)
        masked = [*self.unseen, *(saved.masked if saved else ())]
        masked += fit_graph.ignored(network, frame, left_out)
        named_fixed = arguments.names(self.fixed, network.variables)
        frozen = [network.cpd_name(name, "in --fixed") for name in named_fixed]
        loose = [n for n in network.own_cpd_names if n in network.cpds and n not in frozen]
        own_state = arguments.names(self.blank_state, network.variables)
        return as_model(network.without_cpds(*loose) if self.fresh and loose else network), {
            "fixed": frozen,
            "hidden": list(dict.fromkeys(masked)),
            "types": types,
            "blank_state": own_state == ["*"] or own_state,
        }
