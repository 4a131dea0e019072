"""Answers and models as text for a terminal."""

from collections.abc import Iterable, Mapping, Sequence

from sepset.core.diagnostics import merged
from sepset.core.errors import counted
from sepset.core.factor import Factor
from sepset.core.numeric import NumericDistribution, summaries
from sepset.core.results import Assignment, Distribution
from sepset.core.states import State
from sepset.core.text import MOST_ROWS, figure, grid, labelled, probability
from sepset.models.base import Model
from sepset.models.dynamic import as_model
from sepset.models.markov import MarkovNetwork
from sepset.models.network import BayesianNetwork
from sepset.plans import Plan

_BAR_WIDTH = 24
_EIGHTHS = " ▏▎▍▌▋▊▉"


def bar(share: float, *, unicode: bool = True) -> str:
    if not unicode:
        return "#" * round(share * _BAR_WIDTH)
    whole, part = divmod(round(share * _BAR_WIDTH * 8), 8)
    return "█" * whole + _EIGHTHS[part].strip()


def answers(
    found: Sequence[Distribution | NumericDistribution],
    level: float | None,
    *asked: Sequence[float],
    unicode: bool = True,
) -> str:
    """A table for states, and one for numbers with what is `asked` of their summaries."""
    states = [each for each in found if isinstance(each, Distribution)]
    numbers = [each for each in found if isinstance(each, NumericDistribution)]
    parts = [_states(states, level, unicode)] if states else []
    parts += [summaries(numbers, *asked)] if numbers else []
    for answer in (each for each in numbers if len(each.variables) > 1):
        rows = [
            (name, *map(figure, row))
            for name, row in zip(answer.variables, answer.covariance, strict=True)
        ]
        parts.append(grid(["covariance", *answer.variables], rows, len(rows), len(rows)))
    facts = merged([each.diagnostics for each in found])
    return "\n\n".join([*parts, str(facts)] if facts else parts)


def _states(distributions: Sequence[Distribution], level: float | None, unicode: bool) -> str:
    rows = []
    for answer in distributions:
        intervals = answer.intervals if level else {}
        for index, (state, p) in enumerate(answer.items()):
            rows.append(
                [
                    "" if index else ", ".join(answer.variables),
                    ", ".join(map(str, state)) if isinstance(state, tuple) else state,
                    probability(p),
                    *([" to ".join(map(probability, intervals[state]))] if level else []),
                    bar(p, unicode=unicode),
                ]
            )
    header = [
        "variable",
        "state",
        "probability",
        *([f"{level * 100:g}% interval"] if level else []),
        "",
    ]
    return grid(header, rows, len(rows), len(rows))


def assignments(best: Sequence[Assignment], chances: Sequence[float | None]) -> str:
    """A column for each answer."""
    rows = [[name, *(each[name] for each in best)] for name in best[0]]
    rows.append(["ln score", *(f"{each.log_score:.6g}" for each in best)])
    if not best[0].exact:
        rows.append(["ln score, at most", f"{best[0].bound:.6g}"])
    if chances[0] is not None:
        rows.append(["probability", *(probability(chance or 0) for chance in chances)])
    titles = ["state"] if len(best) == 1 else [f"#{rank + 1}" for rank in range(len(best))]
    return best[0].with_caveat(grid(["variable", *titles], rows, len(rows), len(rows)))


def max_marginals(scores: Mapping[str, Mapping[State, float]]) -> str:
    rows = [
        ["" if index else name, state, f"{score:.6g}"]
        for name, own in scores.items()
        for index, (state, score) in enumerate(own.items())
    ]
    return grid(["variable", "state", "best ln score"], rows, len(rows), len(rows))


def plan(found: Plan, *, every_clique: bool) -> str:
    lines = ["The plan for every marginal", repr(found)]
    if cliques := found.cliques if every_clique or found.lists_cliques_quickly else ():
        shown = cliques if every_clique else sorted(cliques, key=len, reverse=True)[:3]
        more = "" if len(shown) == len(cliques) else "; the widest are (--cliques lists all)"
        listed = [("", ", ".join(clique)) for clique in shown]
        lines.append(labelled([("cliques", f"{len(cliques):,}{more}"), *listed]))
    return "\n".join(lines)


def overview(model: Model) -> str:
    if isinstance(model, MarkovNetwork):
        own = model.potentials
        size = f"{counted(len(own.in_logs), 'table')} of {len(own.entries):,} entries in all"
        return f"{model.to_text()}\n{size}"
    assert isinstance(model, BayesianNetwork)
    parts = [as_model(model).to_text(len(model.variables))]
    if len(model.declared_states) == len(model.variables) and not model.kinds:
        parts[0] += (
            f"\n{counted(len(model.cpd_names), 'table')} of {model.layout.size:,} entries in all"
        )
    return "\n\n".join([*parts, repr(model.report)] if model.is_fitted else parts)


def tables(model: BayesianNetwork, names: Iterable[str], most_rows: int = MOST_ROWS) -> str:
    return "\n\n".join(model.cpd(name).to_text(most_rows) for name in names)


def factors(shown: Iterable[Factor], most_rows: int = MOST_ROWS) -> str:
    return "\n\n".join(factor.to_text(most_rows) for factor in shown)
