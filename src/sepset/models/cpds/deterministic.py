"""Variables that are functions of their parents."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from sepset.core.arrays import Array, Floats, Ints, ints
from sepset.core.errors import ModelError, listing
from sepset.core.states import State, States, configurations, describe
from sepset.core.text import MOST_ROWS, printable
from sepset.data.cells import in_natural_order
from sepset.models.cpds.protocol import CPD, Cases
from sepset.models.wiring import Wiring

_FOLDS: dict[str, np.ufunc] = {
    "or": np.maximum,
    "and": np.minimum,
    "xor": np.bitwise_xor,
    "max": np.maximum,
    "min": np.minimum,
    "sum": np.add,
    "count": np.add,
}
_MOST_CALLS = 1 << 22


def _covering(domains: Sequence[States], *, ordered: bool) -> States | None:
    """All of these states, unless they must be `ordered` and nothing says how."""
    every, widest = list(dict.fromkeys(chain(*domains))), max(domains, key=len)
    if len(every) == len(widest):
        return widest
    return (
        States(sorted(every))
        if {*map(type, every)} == {int}
        else None
        if ordered
        else States(every)
    )


class Deterministic(CPD):
    """A function of the parents. If the variable has no declared states, it gets those it can take.

    function: one of these, for any number of parents:
        "or", "and", "xor", "count": of the parents that are present, in any state but the first;
        "min", "max": by the order of the variable's states;
        "sum": of states that are whole numbers.
    Or a Python function, which is called once for each joint state of the parents; or its results,
    as a mapping from those joint states.
    """

    kind = "deterministic"

    def __init__(self, function: str | Callable[..., State] | Mapping[Any, State]) -> None:
        named = isinstance(function, str) and function in _FOLDS
        if not (named or callable(function) or isinstance(function, Mapping)):
            raise ModelError(
                f"Deterministic takes {listing(_FOLDS)}, a function or a mapping, not {function!r}."
            )
        super().__init__(function=function)

    @property
    def _fold(self) -> str | None:
        function = self._given["function"]
        return function if isinstance(function, str) else None

    @property
    def is_ordinal(self) -> bool:
        return self._fold not in (None, "sum")

    def implied_states(self, parents: Mapping[str, States]) -> States | None:
        domains = list(parents.values())
        if not all(domains) or (self._fold and not domains):
            return None
        if self._fold in ("sum", "count"):
            return States(self._reached(self._terms(domains, None))[-1].tolist())
        if self._fold in ("min", "max"):
            return _covering(domains, ordered=True)
        if self._fold:
            return widest if len(widest := max(domains, key=len)) == 2 else States([0, 1])
        results = in_natural_order(dict.fromkeys(self._results(domains)))
        return States.declare("the function's results", results)

    def _results(self, parents: Sequence[States]) -> list[State]:
        function, count = self._given["function"], np.prod([float(len(each)) for each in parents])
        if count > _MOST_CALLS:
            raise ModelError(
                f"The function would be called for {count:.3g} joint states of its parents, and "
                f"the limit is {_MOST_CALLS:,}. Use one of {listing(_FOLDS)}, or fewer parents."
            )
        if isinstance(function, Mapping):
            known = {key if isinstance(key, tuple) else (key,): function[key] for key in function}
        results = []
        for key in configurations(parents):
            if not callable(function) and key not in known:
                raise ModelError(f"The mapping of a Deterministic has no result for {key!r}.")
            try:
                result = function(*key) if callable(function) else known[key]
            except Exception as error:
                raise ModelError(
                    f"The function of a Deterministic fails on the parents' states {key!r}: {error}"
                ) from error
            results.append(result.item() if isinstance(result, np.generic) else result)
            if not isinstance(results[-1], str | int):
                raise ModelError(
                    f"The function gives {result!r} for {key!r}, but a state is a string, an "
                    "integer or a boolean."
                )
        return results

    def _terms(self, parents: Sequence[States], own: States | None) -> list[Ints]:
        """The number that each state of each parent brings to the fold."""
        if self._fold in ("min", "max") and own:
            where = f"which a parent brings to its {self._fold}"
            return [ints(own.position(s, self.name, where) for s in states) for states in parents]
        if self._fold != "sum":
            return [np.minimum(np.arange(len(states)), 1) for states in parents]
        for states in parents:
            if not all(isinstance(state, int) and abs(state) < 1 << 40 for state in states):
                raise ModelError(
                    f"A sum needs states that are whole numbers, not {listing(states)}."
                )
        return [ints(map(int, states)) for states in parents]

    def _reached(self, terms: list[Ints]) -> list[Ints]:
        """The values that the fold can have after each parent."""
        reached = [np.unique(terms[0])]
        for term in terms[1:]:
            if len(reached[-1]) * len(term) > _MOST_CALLS:
                raise ModelError(f"This sum can take more than {len(reached[-1]):,} values.")
            reached.append(np.unique(_FOLDS[str(self._fold)].outer(reached[-1], term)))
        return reached

    def read(self) -> None:
        parents, where = self.family.domains[:-1], f"which {self.title} can give"
        if not self._fold:
            results = self._results(parents)
            self._outcomes = ints(self.states.position(r, self.name, where) for r in results)
            return
        if not parents or (self._fold in ("or", "and", "xor") and len(self.states) != 2):
            need = "two states, absent and present" if parents else "parents"
            raise ModelError(f"As the {self._fold!r} of its parents, {self.name!r} needs {need}.")
        self._numbers = self._terms(parents, self.states)
        self._values = self._reached(self._numbers)
        self._outcomes = self._values[-1]
        if self._fold in ("sum", "count"):
            found = ((value, self.states.match(value)) for value in self._outcomes.tolist())
            self._outcomes = ints(
                self.states.position(value, self.name, where) if place is None else place
                for value, place in found
            )

    def written(self) -> dict[str, Any]:
        if self._fold:
            return self._given
        results = (self.states[place] for place in self._outcomes.tolist())
        keys = configurations(self.family.domains[:-1])
        return {"function": dict(zip(keys, results, strict=True))}

    def wire(self, wiring: Wiring, members: Sequence[int]) -> None:
        *parents, child = members
        last = np.arange(len(self.states))
        if not self._fold:
            wiring.require_room(self.family.size)
            wiring.constant([members], (self._outcomes[:, None] == last).reshape(self.family.shape))
            return
        sizes = list(map(len, self._values))
        wiring.require_room(sum(len(n) * s * s for n, s in zip(self._numbers, sizes, strict=True)))
        links = wiring.helpers(sizes[:-1])
        wiring.derive(links, parents, self._partial_results)
        for index, (parent, link) in enumerate(zip(parents, [*links, child], strict=True)):
            folded = self._numbers[index]
            if index:
                folded = _FOLDS[self._fold].outer(self._values[index - 1], folded)
            places = np.searchsorted(self._values[index], folded)[..., None]
            table = (
                self._outcomes[places] == last
                if link == child
                else places == np.arange(sizes[index])
            )
            wiring.constant([(*links[max(index - 1, 0) : index], parent, link)], table)

    def _partial_results(self, cases: Cases) -> Iterator[Array]:
        total = None
        for numbers, values, states in zip(self._numbers, self._values, cases.states, strict=False):
            term = numbers[states[0]]
            total = term if total is None else _FOLDS[str(self._fold)](total, term)
            yield np.searchsorted(values, total)

    def draw(self, cases: Cases, random: Any = None) -> list[Array]:
        if not self._fold:
            return [self._outcomes[cases.places(self.family.shape[:-1])[0]]]
        for places in self._partial_results(cases):  # noqa: B007
            pass
        return [self._outcomes[places]]

    def conditional(self, cases: Cases) -> Floats:
        return np.array(self.draw(cases)[0][:, None] == np.arange(len(self.states)), np.float64)

    def to_text(self, most_rows: int = MOST_ROWS) -> str:
        if self._fold:
            return printable(f"{self.name} = {self._fold}({listing(self.parents, quoted=False)})")
        results = list(self.written()["function"].items())
        lines = [
            f"{describe(self.parents, key)}: {self.name}={state}"
            for key, state in results[:most_rows]
        ]
        return "\n".join(map(printable, lines + ["..."] * (len(results) > most_rows)))


class Multiplexer(CPD):
    """A copy of one parent, which another parent selects.

    selector: the parent that selects. By default the first.
    sources: by state of the selector, the parent to copy. By default the other parents, in order.
    """

    kind = "multiplexer"

    def __init__(
        self, selector: str | None = None, sources: Mapping[State, str] | None = None
    ) -> None:
        named = isinstance(sources, Mapping) and all(isinstance(v, str) for v in sources.values())
        if not (named or sources is None):
            raise ModelError(
                f"sources= maps the selector's states to parents, not {sources!r:.80}."
            )
        super().__init__(selector=selector, sources=sources)

    def implied_states(self, parents: Mapping[str, States]) -> States | None:
        selector = self._given.get("selector", next(iter(parents), None))
        sources = [states for name, states in parents.items() if name != selector]
        return _covering(sources, ordered=False) if sources and all(sources) else None

    def read(self) -> None:
        if len(self.parents) < 2:
            raise ModelError(f"As a multiplexer, {self.name!r} needs a selector and other parents.")
        family, selector = self.family, self._given.get("selector", self.parents[0])
        self._selector = family.parent_axis(selector, self.title)
        choices = family.domains[self._selector]
        others = [name for name in self.parents if name != selector]
        sources = self._given.get("sources") or dict(zip(choices, others, strict=False))
        by_place = {choices.position(s, selector, f"in {self.title}"): sources[s] for s in sources}
        if len(by_place) != len(choices) or set(by_place.values()) != set(others):
            raise ModelError(
                f"In {self.title}, each state of {selector!r} ({listing(choices)}) must select one "
                f"of {listing(others)}, and each of those must be selected."
            )
        self._sources = ints(self.parents.index(by_place[place]) for place in range(len(choices)))
        self._places = {
            axis: ints(
                self.states.position(s, self.name, f"a state of {self.parents[axis]!r}")
                for s in family.domains[axis]
            )
            for axis in self._sources.tolist()
        }

    def written(self) -> dict[str, Any]:
        names = map(self.parents.__getitem__, self._sources)
        sources = dict(zip(self.family.domains[self._selector], names, strict=True))
        return {"selector": self.parents[self._selector], "sources": sources}

    def wire(self, wiring: Wiring, members: Sequence[int]) -> None:
        for axis, places in self._places.items():
            copied = places[:, None] == np.arange(len(self.states))
            table = copied | (self._sources != axis)[:, None, None]
            wiring.constant([(members[self._selector], members[axis], members[-1])], table)

    def conditional(self, cases: Cases) -> Floats:
        result = np.zeros((cases.rows, len(self.states)))
        selected = self._sources[cases.states[self._selector][0]]
        for axis, places in self._places.items():
            result[np.arange(cases.rows), places[cases.states[axis][0]]] += selected == axis
        return result

    def parents_in(self, context: Mapping[str, Any]) -> tuple[str, ...]:
        rest, selector = super().parents_in(context), self.parents[self._selector]
        if selector in rest:
            return rest
        choice = self.family.domains[self._selector].position(context[selector], selector)
        return tuple(name for name in rest if name == self.parents[self._sources[choice]])

    def to_text(self, most_rows: int = MOST_ROWS) -> str:
        selector, sources = self.written().values()
        lines = (f"{selector}={state}: {self.name} = {name}" for state, name in sources.items())
        return "\n".join(map(printable, lines))
