"""The ways to search for arcs, which `learn` takes by name or as objects."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from sepset.core import options
from sepset.core.arrays import Flags
from sepset.core.errors import ModelError, listing, suggestion
from sepset.learning.structure import exact, independence, orders, pc, trees
from sepset.learning.structure.cases import Cases
from sepset.learning.structure.climbing import Climber
from sepset.learning.structure.effort import Deadline
from sepset.learning.structure.limits import Knowledge, Limits
from sepset.learning.structure.scorer import Scorer
from sepset.learning.structure.scores import SCORES, Score
from sepset.models.network import BayesianNetwork

_FEW_VARIABLES, _FEW_ROWS = (8, 12), 2e7
"""So few have every order tried, which costs no more than a search. The second is for counts."""


@dataclass(frozen=True)
class Task:
    """One search on one set of cases."""

    cases: Cases
    limits: Limits
    score: Score
    model: BayesianNetwork
    deadline: Deadline
    random: np.random.Generator

    @cached_property
    def scorer(self) -> Scorer:
        return self.score.scorer(self.cases, self.limits, self.model)

    def pruned(self, parents: Flags) -> Flags:
        """Without the arcs whose gain in likelihood does not even make up for their prior odds.

        BDeu can reward a parent that hardly varies, or that the other parents determine, since its
        empty cells soak up imaginary rows.
        """
        children, parents = (
            np.flatnonzero(parents.any(axis=1) & (self.cases.cards > 0)),
            parents.copy(),
        )
        scorer = SCORES["likelihood"].scorer(self.cases, self.limits, self.model)
        while children.size:
            scores = scorer.neighbourhoods(children, parents[children], parents[children])
            worst = scores.argmax(axis=1)
            children, worst = children[worst != children], worst[worst != children]
            parents[children, worst] = False
        return parents


class Search(ABC):
    scored: ClassVar[bool] = True
    """Whether it goes by a score, and so needs blanks filled."""

    @property
    @abstractmethod
    def title(self) -> str: ...

    @abstractmethod
    def run(self, task: Task) -> Flags: ...

    def find(self, task: Task) -> Flags:
        parents = self.run(task)
        return task.pruned(parents) if self.scored and task.score.is_default else parents

    @property
    def hub(self) -> str | None:
        """A variable that is a parent of all the others."""
        return None

    @property
    def usual_score(self) -> Score:
        return SCORES["auto"]


@dataclass(frozen=True)
class OrderSearch(Search):
    """Move one variable at a time to its best place in an order, from hill climbing's result.

    restarts: how often to shake the best order and search again. By default, within a small
        budget of work, or within `time_limit` if there is one, until that has stopped paying.
    """

    restarts: int | None = None
    title = "search over orders"

    def __post_init__(self) -> None:
        options.whole(self.restarts or 0, "restarts")

    def run(self, task: Task) -> Flags:
        size, cases = task.scorer.size, task.cases
        counted = cases.cards.all() and not task.score.network and len(cases) << size <= _FEW_ROWS
        if self.restarts is None and size <= _FEW_VARIABLES[int(counted)]:
            return _Exact().run(task, Deadline(None))
        start = HillClimb().run(task)
        return orders.search(task.scorer, start, self.restarts, task.deadline, task.random)


@dataclass(frozen=True)
class HillClimb(Search):
    """Add, delete or reverse whichever arc gains most, until none gains.

    tabu: then go on downhill, never undoing so many last moves, while that may find a better top.
    restarts: how often to change some arcs of the best network at random, and climb again.
    candidates: by variable, the only parents that it may gain; or how many, of those that it
        depends on most, beside those that depend most on it.
    """

    tabu: int = 0
    restarts: int = 0
    candidates: int | Mapping[str, Iterable[str]] | None = None

    def __post_init__(self) -> None:
        options.whole(self.tabu, "tabu")
        options.whole(self.restarts, "restarts")
        if not isinstance(self.candidates, Mapping | None):
            options.whole(self.candidates, "candidates", 1)

    @property
    def title(self) -> str:
        return "tabu search" if self.tabu else "hill climbing"

    def run(self, task: Task) -> Flags:
        climber = Climber(task.scorer, task.limits.start, self._candidates(task))
        best, top = climber.parents.copy(), -np.inf
        for restart in range(self.restarts + 1):
            if restart:
                climber.go_to(best)
                climber.shake(task.random)
            climber.climb(task.deadline)
            if self.tabu:
                climber.wander(self.tabu, task.deadline)
            if climber.score > top + task.scorer.slack:
                best, top = climber.parents.copy(), climber.score
            if task.deadline.cut_short:
                break
        return best

    def _candidates(self, task: Task) -> Flags | None:
        names, size = task.cases.names, task.scorer.size
        if self.candidates is None:
            return None
        if isinstance(self.candidates, Mapping):
            chosen = Knowledge.arcs(self.candidates, names, "candidates=")
            return np.asarray(chosen | ~np.isin(names, list(self.candidates))[:, None])
        scores = task.scorer.neighbourhoods(np.arange(size), np.zeros((size, size), bool))
        np.fill_diagonal(scores, -np.inf)
        chosen = np.argsort(np.argsort(-scores, kind="stable")) < self.candidates
        return np.asarray(chosen | chosen.T)


@dataclass(frozen=True)
class ChowLiu(Search):
    """The tree of the highest likelihood. A `forest` has only the arcs that raise the score."""

    forest: bool = False

    @property
    def title(self) -> str:
        return f"Chow-Liu ({'forest' if self.forest else 'tree'})"

    @property
    def usual_score(self) -> Score:
        return SCORES["auto" if self.forest else "likelihood"]

    def run(self, task: Task) -> Flags:
        base = task.limits.required & (np.array(task.cases.names) == self.hub)
        return trees.best_tree(task.scorer, base, task.cases.names, forest=self.forest)


@dataclass(frozen=True, init=False)
class TAN(ChowLiu):
    """Tree-augmented naive Bayes: `target` is a parent of all the others, which form a tree."""

    target: str = ""
    title = "tree-augmented naive Bayes"

    def __init__(self, target: str, forest: bool = False) -> None:
        if not isinstance(target, str):
            raise ModelError(f"TAN takes the name of the class column, not {target!r}.")
        vars(self).update(target=target, forest=forest)

    @property
    def hub(self) -> str:
        return self.target


class _Exact(Search):
    title = "exact search"

    def find(self, task: Task) -> Flags:
        return self.run(task)

    def run(self, task: Task, deadline: Deadline | None = None) -> Flags:
        rule = None if task.score.network else task.score.rule(task.cases, task.limits)
        return exact.best_network(task.scorer, task.cases, rule, deadline or task.deadline)


@dataclass(frozen=True)
class PC(Search):
    """PC-stable, which goes by tests of independence and not by a score.

    test: "chi-square" or "g" for states, and "fisher-z" for numbers.
    alpha: two variables are independent if a test's p-value is above this.
    max_given: the most variables that a test may be given.
    """

    test: str = "auto"
    alpha: float = 0.01
    max_given: int | None = None
    scored = False

    def __post_init__(self) -> None:
        options.choice(self.test, "test", independence.TESTS)
        options.fraction(self.alpha, "alpha")
        options.whole(self.max_given or 0, "max_given")

    @property
    def title(self) -> str:
        return f"PC-stable at alpha = {self.alpha:g}"

    def run(self, task: Task) -> Flags:
        if (
            task.cases.imposed
            or task.limits.max_parents is not None
            or task.limits.start.sum() > task.limits.required.sum()
        ):
            raise ModelError(
                "PC takes no interventions=, max_parents= or start=. Use a search by score."
            )
        test = independence.tester(task.cases, self.test)
        return pc.pc_network(test, task.limits, self.alpha, self.max_given, task.deadline)


METHODS: dict[str, Search] = {
    "orders": OrderSearch(),
    "hill-climb": HillClimb(),
    "tabu": HillClimb(tabu=10),
    "tree": ChowLiu(),
    "chow-liu": ChowLiu(),
    "forest": ChowLiu(forest=True),
    "exact": _Exact(),
    "pc": PC(),
}


def search_of(method: str | Search) -> Search:
    if isinstance(method, Search):
        return method
    if not isinstance(method, str) or method.lower() not in METHODS:
        raise ModelError(
            f"method= is one of {listing(METHODS)}, or an object such as TAN('class') or "
            f"HillClimb(restarts=5), not {method!r}.{suggestion(method, METHODS)}"
        )
    return METHODS[method.lower()]
