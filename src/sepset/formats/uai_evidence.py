"""UAI evidence and query files. They number variables and states by their place in the model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from sepset.core.arrays import Ints
from sepset.core.errors import FormatError, counted
from sepset.core.files import PathLike
from sepset.core.graphs import names_in
from sepset.core.options import whole
from sepset.core.states import State
from sepset.formats.text_files import parse_file, write_file
from sepset.formats.uai_numbers import Numbers, without_comments
from sepset.models.base import Model, require_model


def read_evidence(path: PathLike, model: Model, *, index: int | None = None) -> dict[str, State]:
    """A `given` mapping from a UAI evidence file, with or without a leading count of sets.

    `index` chooses one set, counting from 0, where the file has several.
    """
    require_model(model)
    chosen = None if index is None else whole(index, "index")

    def parse(text: str) -> dict[str, State]:
        numbers = Numbers(without_comments(text))
        places = _set_places(numbers)
        sets = [read_pairs(numbers, place, model) for place in places]
        if len(sets) > 1 if chosen is None else chosen >= len(sets):
            raise FormatError(
                f"It holds {counted(len(sets), 'evidence set')}. Choose one with index=, from 0 to "
                f"{len(sets) - 1}."
            )
        return sets[chosen or 0]

    return parse_file(path, parse)


def _set_places(numbers: Numbers) -> list[int]:
    """Where each set starts, in whichever layout the counts add up."""
    count = numbers.whole(0, "the number of observations")
    is_plain, places = len(numbers) == 1 + 2 * count, _counted_places(numbers, count)
    if is_plain and places:
        # The counts suit both layouts, so the lines decide: a set starts one, a state does not.
        line_starts = set(numbers.line_start.tolist())
        if not line_starts.issuperset(places):
            return [0]
        if line_starts.issuperset(range(1, len(numbers))):
            raise FormatError(
                f"It may be {count} observations or {count} evidence sets. Put each set on a line."
            )
    if places:
        return places
    if len(numbers) < 1 + 2 * count:
        raise numbers.cut_off(f"its {counted(count, 'observation')}")
    if not is_plain:
        raise numbers.error(
            0,
            f"After the count {count} come {counted(len(numbers) - 1, 'number')}, which are "
            "neither that many observations nor that many evidence sets. Is the file cut off?",
        )
    return [0]


def _counted_places(numbers: Numbers, count: int) -> list[int]:
    places, position = [], 1
    for _ in range(count):
        if position >= len(numbers) or not 0 <= numbers.values[position] < len(numbers):
            return []
        places.append(position)
        position += 1 + 2 * int(numbers.values[position])
    return places if position == len(numbers) else []


def read_pairs(numbers: Numbers, place: int, model: Model) -> dict[str, State]:
    """A count, and then that many pairs of a variable and its state."""
    count = numbers.whole(place, "the number of variables")
    positions = place + 1 + 2 * np.arange(count)
    variables = numbers.wholes_at(positions, "a variable", 0, len(model.variables) - 1)
    return read_states(numbers, variables, positions + 1, model)


def read_states(
    numbers: Numbers, variables: Ints, positions: Ints, model: Model
) -> dict[str, State]:
    layout, names = model.layout, model.layout.names
    states = numbers.wholes_at(positions, "a state", 0, layout.graph.arrays.cards[variables] - 1)
    found: dict[str, State] = {}
    for variable, state, place in zip(variables.tolist(), states.tolist(), positions, strict=True):
        label = layout.domains[variable][state]
        if found.setdefault(names[variable], label) != label:
            raise numbers.error(place, f"The variable {variable} is given two states.")
    return found


def positions_of(states: Mapping[str, State], model: Model) -> dict[int, int]:
    """The place of each variable in the model, and the place of its state."""
    if not isinstance(states, Mapping):
        raise FormatError(f"Expected a mapping from variable to state, not {states!r:.60}.")
    places = {}
    for name, state in states.items():
        if not isinstance(state, str | int | np.generic):
            raise FormatError(f"UAI holds one state for a variable, and {name!r} has {state!r}.")
        places[model.layout.number(name)] = model.states(name).position(state, name)
    return places


def pairs_line(states: Mapping[str, State], model: Model) -> str:
    places = positions_of(states, model)
    return " ".join([str(len(places)), *(f"{v} {state}" for v, state in places.items())]) + "\n"


def write_evidence(
    given: Mapping[str, State] | Sequence[Mapping[str, State]], path: PathLike, model: Model
) -> None:
    """Save observed states. A list of mappings is saved with the leading count of sets."""
    require_model(model)
    if isinstance(given, list | tuple):
        write_file(path, [f"{len(given)}\n", *(pairs_line(each, model) for each in given)])
    else:
        write_file(path, [pairs_line(given, model)])  # type: ignore[arg-type]


def read_query(path: PathLike, model: Model) -> tuple[str, ...]:
    """The variables of a marginal MAP query, in the file's order, for `over=`."""
    require_model(model)

    def parse(text: str) -> tuple[str, ...]:
        numbers, names = Numbers(without_comments(text)), model.variables
        count = numbers.whole(0, "the number of variables")
        variables = numbers.wholes(1, count, "a variable", 0, len(names) - 1)
        numbers.require_end(1 + count, f"its {counted(count, 'variable')}")
        return names_in([names[variable] for variable in variables], "Its numbers")

    return parse_file(path, parse)


def write_query(over: str | Sequence[str], path: PathLike, model: Model) -> None:
    require_model(model)
    variables = [model.layout.number(name) for name in names_in(over, "The query's variables")]
    write_file(path, [" ".join(map(str, [len(variables), *variables])), "\n"])
