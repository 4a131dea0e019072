"""Ways to make a model from some rows, with nothing from the other rows but states and types."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from inspect import signature
from typing import Any

from sepset.core.bins import Intervals
from sepset.core.errors import ModelError, listing, unknown
from sepset.core.states import BLANK, NUMBERS, States
from sepset.data import cells
from sepset.data.coding import find_headers
from sepset.data.frames import Frame
from sepset.data.timeline import Timing
from sepset.learning.parameters.fit import fit
from sepset.learning.selection.refitting import as_many, without_data
from sepset.models.dynamic import DynamicNetwork, as_model, network_of
from sepset.models.network import BayesianNetwork

Network = BayesianNetwork | DynamicNetwork
Part = Callable[[Frame], Frame]
"""Gives a fold's training rows of the table, or of any view of it."""

READING = ("sequence", "time", "step", "weights", "interventions", "unknown")
"""The options that say what the rows are, whatever is made of them."""


class Recipe(ABC):
    def __init__(self, options: Mapping[str, Any]) -> None:
        self.options, self.notes = dict(options), list[str]()

    @property
    def timing(self) -> Timing | None:
        """None if the rows are independent."""
        get = self.options.get
        timing = Timing.of(get("sequence"), get("time"), get("step"))
        return timing if timing.columns else None

    @abstractmethod
    def settle(self, frame: Frame, test: Frame | None) -> None:
        """Take the states and the types from all the rows."""

    @abstractmethod
    def make(self, frame: Frame, part: Part) -> Network:
        """The model for a part of the table."""

    def _widened(self, states: Mapping[str, States], test: Frame | None) -> dict[str, States]:
        """Those of these states that the test table adds to."""
        if test is None or self.options.get("unknown") == "blank":
            return {}
        wider = widened(states, test)
        for name, each in wider.items():
            new = listing((state for state in each if state not in states[name]), 5)
            self.notes.append(f"Only the test table has {new} in {name!r}.")
        return wider


def widened(states: Mapping[str, States], frame: Frame) -> dict[str, States]:
    """The variables whose columns have other values too, with those among their states."""
    found = {}
    headers = find_headers(frame, (name for name in states if type(states[name]) is States))
    for name, header in headers.items():
        known = states[name]
        shown = cells.states_in(frame.columns([header], {header: known})[0], name, frame, None)
        new = [state for state in shown if known.match(state) is None]
        # A column with nothing in common is spelt in another way, which reading it explains.
        if new and (len(new) < len(shown) or len(shown) == 1):
            old = [state for state in known if state != BLANK]
            in_order = old == cells.in_natural_order(old)
            joined = cells.in_natural_order(old + new) if in_order else old + new
            found[name] = States([*joined, *[BLANK] * (BLANK in known)])
    return found


def own_states(network: BayesianNetwork, names: Iterable[str]) -> dict[str, States]:
    shown = set(network.own_variables) - set(network.masked)
    return {v: states for v in names if v in shown and (states := network.domain(v))}


def check_options(options: Iterable[str], verb: Callable[..., Any]) -> None:
    known = [name for name in signature(verb).parameters if name not in ("model", "data")]
    for name in options:
        if name not in known:
            raise unknown("option", name, known, f"for {verb.__name__}")


class _OfNetwork(Recipe):
    def __init__(self, network: BayesianNetwork, options: Mapping[str, Any]) -> None:
        super().__init__(options)
        self.network = network

    @property
    def timing(self) -> Timing | None:
        timing = super().timing or Timing()
        if isinstance(as_model(self.network), DynamicNetwork):
            return timing
        timing.require_none()
        return None


class AsItStands(_OfNetwork):
    def __init__(self, network: BayesianNetwork, options: Mapping[str, Any]) -> None:
        if others := [name for name in options if name not in (*READING, "seed")]:
            raise ModelError(f"With refit=False nothing is fitted, so {others[0]}= has no use.")
        network.require_values()
        super().__init__(network, options)

    def settle(self, frame: Frame, test: Frame | None) -> None:
        self.notes.append(
            "The model was not refitted, so the figures are honest only if it never saw these "
            "rows. The baseline was fitted to them."
        )

    def make(self, frame: Frame, part: Part) -> Network:
        model: Network = as_model(self.network)
        return model


class Refit(_OfNetwork):
    def __init__(self, network: BayesianNetwork, options: Mapping[str, Any]) -> None:
        check_options(options, fit)
        super().__init__(network, options)

    def settle(self, frame: Frame, test: Frame | None) -> None:
        open_ones = self.network.training.open_variables if self.network.is_fitted else ()
        network, self.options, self.notes = without_data(self.network, self.options)
        for name in open_ones if self.options.get("unknown") != "blank" else ():
            network = network.with_states(widened(own_states(network, [name]), frame))
        # A fit that takes no step reads the table just as a fold's will.
        brief: dict[str, Any] = {"max_iter": 0, "restarts": 1, "validation": None}
        whole = network_of(fit(as_model(network), frame, **self.options | brief))
        self._note_values(network, whole)
        states, types = {}, dict[str, Any]()
        for name in (v for v in network.own_variables if network.domain(v) is None):
            found = whole.domain(name)
            if isinstance(found, Intervals) and name not in network.binning:
                types[name] = as_many(found)
            elif found == NUMBERS:
                types[name] = "continuous"
            elif found and not isinstance(found, Intervals):
                states[name] = found
        # A blank may be a state that only held-out rows have.
        states |= {
            name: each
            for name, each in own_states(whole, whole.training.blank_state).items()
            if network.domain(name)
        }
        self.network = network.with_states(states)
        self.options["types"] = types | dict(self.options.get("types") or {})
        for name in (*open_ones, *whole.training.open_variables) if test else ():
            own = own_states(self.network, [name])
            self.network = self.network.with_states(self._widened(own, test))

    def _note_values(self, network: BayesianNetwork, whole: BayesianNetwork) -> None:
        fixed = whole.training.fixed
        given = [name for name in network.own_cpd_names if name in network.cpds]
        if fixed:
            self.notes.append(
                f"What is fixed in {listing(fixed)} was not refitted. If it came from these rows, "
                "the figures are too good."
            )
        if not (loose := [name for name in given if name not in fixed]):
            return
        self.notes.append(
            f"The model's values for {listing(loose, 5)} were refitted in each fold; refit=False "
            "(--no-refit) checks them as they stand."
            + (whole.report.method != "counting")
            * " They were EM's start, so if they came from these rows, discard them first "
            "(without_cpds, --fresh)."
        )

    def make(self, frame: Frame, part: Part) -> Network:
        model: Network = fit(as_model(self.network), part(frame), **self.options)
        return model


class Function(Recipe):
    """The user's own, which gets a table and whichever options are not about reading it."""

    def __init__(self, function: Callable[..., Any], options: Mapping[str, Any]) -> None:
        super().__init__(options)
        self._function = function
        self._own = {n: each for n, each in options.items() if n not in (*READING, "seed")}
        try:
            signature(function).bind(None, **self._own)
        except TypeError as error:
            raise ModelError(
                f"The function must take a table{' and ' * bool(self._own)}{listing(self._own)}: "
                f"{error}."
            ) from None

    def settle(self, frame: Frame, test: Frame | None) -> None:
        self._typed, self._test = frame.with_types(), test

    def make(self, frame: Frame, part: Part) -> Network:
        """Only the model shows which columns have states, so one that lacks some is made again."""
        model = self._called(part(self._typed))
        network = network_of(model)
        if not network.is_fitted or self.options.get("unknown") == "blank":
            return model
        states = own_states(network, network.training.open_variables)
        wider = widened(states, frame)
        wider |= self._widened(states | wider, self._test)
        for name, each in wider.items():
            self._typed = self._typed.with_categories(frame.require(name, "a variable"), each)
        return self._called(part(self._typed)) if wider else model

    def _called(self, rows: Frame) -> Network:
        model = self._function(rows.as_table(), **self._own)
        if not isinstance(model, Network):
            raise ModelError(
                f"The function must return a fitted network, not a {type(model).__name__}."
            )
        if isinstance(model, DynamicNetwork) and self.timing is None:
            raise ModelError(
                "The function returns a DynamicNetwork, so say how the rows form sequences, with "
                "sequence= or time=."
            )
        return model
