"""What a fitted model remembers of its fit."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import inf, log
from numbers import Real
from typing import TYPE_CHECKING, Any, Literal

from sepset.core.arrays import Floats
from sepset.core.errors import ModelError, counted, listing
from sepset.core.states import Configuration, State
from sepset.core.text import labelled
from sepset.data.timeline import NO_TIMING, Timing

if TYPE_CHECKING:
    from sepset.models.network import BayesianNetwork


@dataclass(frozen=True)
class BDe:
    """A prior worth `size` rows, drawn from `network` or else from the uniform distribution."""

    size: float
    network: BayesianNetwork | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.size, Real) or not 0 < self.size < inf:
            raise ModelError(f"BDe's equivalent sample size must be positive, not {self.size!r}.")
        if self.network is not None and not hasattr(self.network, "layout"):
            raise ModelError(
                f"BDe takes a BayesianNetwork, not a {type(self.network).__name__}. To lean on a "
                "dynamic network's CPDs, give each as prior={name: Conjugate(cpd, rows)}."
            )


@dataclass(frozen=True)
class Conjugate:
    """A prior for one CPD: `rows` imaginary rows from `cpd`, for each state of its parents."""

    cpd: Any
    rows: float

    def __post_init__(self) -> None:
        if not isinstance(self.rows, Real) or not 0 < self.rows < inf:
            raise ModelError(f"A Conjugate prior's rows must be positive, not {self.rows!r}.")


DENSITY = -1
"""Among the numbers of a CPD's fixed rows, its density."""

TablePrior = Literal["auto"] | float | BDe | Floats
"""One table's prior: a rule that fits any shape, or a flat array of pseudocounts."""


@dataclass(frozen=True)
class Structure:
    """How a network's arcs were learned."""

    method: str
    score: str
    arcs: int
    undirected: tuple[tuple[str, str], ...]
    """The arcs whose direction the data leave open: some equivalent network reverses each."""
    value: float | None = None
    """Of the score: higher is better. With blanks it is an estimate. PC and a refit have none."""

    def facts(self) -> dict[str, str]:
        pairs = listing(map(" -- ".join, self.undirected), 8, quoted=False)
        return {
            "arcs": f"{self.arcs:,}, by {self.method}",
            "score": "" if self.value is None else f"{self.value:,.4f} ({self.score})",
            "meaning": "an arc shows dependence in these rows, and does not prove a cause",
            "not oriented": pairs and f"{len(self.undirected):,} by the data: {pairs}",
        }


@dataclass(frozen=True, repr=False)
class Report:
    """How a fit went. Print it."""

    method: str
    rows: int
    weight: float
    """The rows' total weight, less whatever `update` was told to forget."""
    blank_cells: int
    hidden: tuple[str, ...]
    prior: dict[str, str]
    """Each learned table's prior, in words."""
    log_likelihood: float
    """Of the returned parameters."""
    free_parameters: int
    trace: tuple[float, ...]
    """The objective (log-likelihood plus log prior) at the start and after each step."""
    iterations: int
    converged: bool
    restarts: tuple[float, ...]
    """The objective at which each start ended, best first."""
    agreeing: int
    """How many starts ended at the optimum that was kept."""
    validation_trace: tuple[float, ...]
    """The held-out log-likelihood beside each entry of `trace`, under early stopping."""
    unsupported: dict[str, tuple[Configuration, ...]]
    """By table, the parent configurations that no row showed."""
    collapsed: dict[str, tuple[tuple[State, ...], ...]]
    """By hidden variable, groups of states that act alike. A group of one is a state never used."""
    notes: tuple[str, ...]
    types: dict[str, str] = field(default_factory=dict)
    """Each variable's: discrete, binned, continuous or count. Empty if all are discrete."""
    sequences: int = 0
    gaps: int = 0
    """The steps that had no row."""
    structure: Structure | None = None
    """If the arcs were learned too."""

    @property
    def bic(self) -> float:
        """The log-likelihood less k/2 ln N: higher is better."""
        return self.log_likelihood - self.free_parameters / 2 * log(self.weight or 1)

    def facts(self) -> dict[str, str]:
        """The report in a few labelled phrases."""
        rows = f"{self.rows:,}"
        if self.sequences:
            rows += f" in {counted(self.sequences, 'sequence')}"
        if self.gaps:
            rows += f" that skip {counted(self.gaps, 'step')}"
        if self.weight != self.rows:
            rows += f", of total weight {self.weight:,.10g}"
        if self.blank_cells:
            rows += f", with {counted(self.blank_cells, 'blank cell')}"
        facts = {"rows": rows}
        for kind in ("discrete", "binned", "continuous", "count"):
            facts[kind] = listing((v for v in self.types if self.types[v] == kind), quoted=False)
        facts |= self.structure.facts() if self.structure else {}
        facts |= {"hidden": listing(self.hidden, quoted=False), "method": self.method}
        if self.method != "counting":
            outcome = "converged" if self.converged else "stopped"
            facts["method"] += f", {outcome} after {counted(self.iterations, 'iteration')}"
        if len(self.restarts) > 1:
            facts["restarts"] = f"{self.agreeing} of {len(self.restarts)} reached the best optimum"
        kinds = dict.fromkeys(prior.partition(":")[0] for prior in self.prior.values())
        facts["prior"] = listing(kinds, quoted=False)
        facts["log-likelihood"] = f"{self.log_likelihood:,.4f}"
        if self.validation_trace:
            facts["held out"] = f"{self.validation_trace[-1]:,.4f}"
        facts["BIC"] = f"{self.bic:,.4f}, with {counted(self.free_parameters, 'free parameter')}"
        return {label: text for label, text in facts.items() if text}

    def __repr__(self) -> str:
        return labelled([*self.facts().items(), *(("note", note) for note in self.notes)])


@dataclass(frozen=True, eq=False)
class Training:
    """The statistics and settings that `update` and credible intervals continue from."""

    counts: Floats
    """Laid out as `Layout` says; expected counts where there were blanks."""
    seen: Floats
    """The part of `counts` from rows that showed a table's whole family."""
    priors: Mapping[str, TablePrior]
    fixed: Mapping[str, tuple[int, ...]]
    """By table, the numbers of the rows that were left alone."""
    open_variables: tuple[str, ...]
    """Those whose states came from the data, so that more data may add to them."""
    weights: str | None
    interventions: str | dict[str, str] | None
    report: Report
    masked: tuple[str, ...] = ()
    """Hidden variables that have a column, which holds something other than their states."""
    blank_state: tuple[str, ...] = ()
    """The variables whose blanks are a state, whether or not there has been one yet."""
    timing: Timing = NO_TIMING
    """How the rows formed sequences."""
    statistics: Any = field(default=None, repr=False)
    """The incomplete rows, for intervals. They stay in this process: never saved or pickled."""

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "statistics": None}
