"""`--method`, and the options that go with an approximate one."""

from dataclasses import replace
from typing import Annotated, Any

from typer import Option

import sepset as ss
from sepset.core import options
from sepset.core.errors import ModelError
from sepset.inference.approximate.engine import Approximation
from sepset.inference.methods import Method

_PANEL = "Approximate answers"

_FOR_BOTH: dict[str, Approximation] = {
    "bp": ss.BeliefPropagation(),
    "mini-buckets": ss.MiniBuckets(),
}
_FOR_SUMS: dict[str, Approximation] = {
    "mean-field": ss.MeanField(),
    "gibbs": ss.Gibbs(),
    "augmenting-path": ss.MetropolisHastings("augmenting-path"),
    "importance": ss.ImportanceSampling(resample=True),
    "likelihood-weighting": ss.LikelihoodWeighting(),
    "rejection": ss.Rejection(),
    "annealed-importance": ss.AnnealedImportance(),
}
_FOR_MAXIMA: dict[str, Approximation] = {
    "dual": ss.DualDecomposition(cycles=True),
    "branch-and-bound": ss.BranchAndBound(),
    "graph-cut": ss.GraphCut(),
    "expansion": ss.AlphaExpansion(),
    "matching": ss.Matching(),
    "local-search": ss.LocalSearch(),
    "annealing": ss.Annealing(),
}
_BY_NAME = {"approximate": ss.Approximate(), **_FOR_BOTH, **_FOR_SUMS, **_FOR_MAXIMA}


def _naming(names: list[str]) -> Any:
    listed = f"exact; approximate, which chooses; or one of {', '.join(names)}."
    return Option("--method", metavar="NAME", help=listed, rich_help_panel=_PANEL)


Summing = Annotated[str, _naming([*_FOR_BOTH, *_FOR_SUMS])]
Maximising = Annotated[str, _naming([*_FOR_BOTH, *_FOR_MAXIMA])]
TimeLimit = Annotated[
    float | None, Option(metavar="SECONDS", help="By default 10.", rich_help_panel=_PANEL)
]
MaxIter = Annotated[
    int | None,
    Option(metavar="N", help="Limit iterations, for a repeatable answer.", rich_help_panel=_PANEL),
]
Seed = Annotated[int, Option(metavar="N", help="For the random numbers.", rich_help_panel=_PANEL)]
ForRows = Annotated[
    str,
    Option(
        metavar="NAME",
        help="For each row: exact, bp (belief propagation), or approximate (whichever suits).",
    ),
]


def chosen(
    name: str, exact: Method, time_limit: float | None, max_iter: int | None, seed: int
) -> Method | Approximation:
    """`exact` is what the options for an exact answer asked for."""
    options.choice(name, "--method", ["exact", *_BY_NAME])
    if name == "exact":
        if time_limit is not None or max_iter is not None:
            raise ModelError("--time-limit and --max-iter are for --method approximate.")
        return exact
    if exact != "exact":
        raise ModelError("--order, --memory-gb and --seconds are for --method exact.")
    return replace(_BY_NAME[name], time_limit=time_limit, max_iter=max_iter, seed=seed)


def for_rows(name: str, option: str) -> str | Approximation:
    options.choice(name, option, ["exact", "approximate", "bp"])
    return _BY_NAME["bp"] if name == "bp" else name
