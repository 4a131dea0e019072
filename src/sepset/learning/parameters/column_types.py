"""Which undeclared variables are numbers, which are binned, and which CPDs that calls for."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from math import prod
from typing import Any

import numpy as np

from sepset.core.arrays import Floats, Ints
from sepset.core.bins import Bins, Intervals
from sepset.core.errors import DataError, ModelError, listing
from sepset.core.states import NUMBERS, States, spelling
from sepset.data import cells
from sepset.data.coding import Unknown, read_columns
from sepset.data.frames import Column, Frame
from sepset.data.measurements import plainly_measured, read_numbers
from sepset.learning.parameters.binning import make_bins, usual_count
from sepset.models.cpds.density import Density
from sepset.models.cpds.gaussian import Gaussian
from sepset.models.cpds.mixture import Mixture
from sepset.models.cpds.poisson import Poisson
from sepset.models.cpds.protocol import CPD
from sepset.models.cpds.softmax import Logistic, Softmax
from sepset.models.network import BayesianNetwork

Types = Mapping[str, str | Bins] | None

_NUMERIC = {"continuous": Gaussian, "count": Poisson}
TYPES = ("discrete", *_NUMERIC)


def with_types(model: BayesianNetwork, types: Types) -> tuple[BayesianNetwork, list[str]]:
    """The model with what `types=` declares, and the variables whose every value is a state."""
    if not isinstance(types, Mapping | None):
        raise ModelError(f"types= maps variables to {listing(TYPES)} or Bins.")
    bins, kinds = {}, dict[str, CPD]()
    labelled = (name for name in model.discrete if name not in (types or ()))
    discrete = [each for name in labelled for each in model.same_states_as(name)]
    for name, kind in (types or {}).items():
        model.parents(name)
        if not isinstance(kind, Bins) and not (isinstance(kind, str) and kind in TYPES):
            raise ModelError(
                f"The type of {name!r} is one of {listing(TYPES)} or Bins, not {kind!r}."
            )
        known = model.domain(name)
        if known is not None and (not known) != (kind in _NUMERIC):
            raise ModelError(
                f"types= makes {name!r} {kind}, but the model "
                f"{'gives it states' if known else 'has a number there'}."
            )
        own = model.kinds.get(model.cpd_name(name))
        density = own.components[0] if isinstance(own, Mixture) else own
        if isinstance(density, Density) and density.numeric and density.whole != (kind == "count"):
            raise ModelError(
                f"types= makes {name!r} {kind}, but it has a {type(density).__name__}."
            )
        if isinstance(kind, Bins):
            bins[name] = kind
        elif kind == "discrete":
            discrete += model.same_states_as(name)
        elif known is None:
            kinds |= {model.cpd_name(each): _NUMERIC[kind]() for each in model.same_states_as(name)}
    if clash := kinds.keys() & {n for n, cpd in model.kinds.items() if not cpd.is_input}:
        raise ModelError(f"types= makes {listing(clash)} a number, but its CPD is for states.")
    return model.with_states(bins, kinds) if bins or kinds else model, discrete


class Typing:
    """Reads the columns of discrete variables, and finds `bins` and `numeric` for the others."""

    def __init__(
        self,
        model: BayesianNetwork,
        frame: Frame,
        headers: Mapping[str, str],
        weights: Floats,
        unknown: Unknown,
        notes: list[str],
    ) -> None:
        self._model, self._frame, self._headers = model, frame, headers
        self._weights, self._unknown, self._notes = weights, unknown, notes
        self.numeric: set[str] = set()
        self.bins: dict[str, States] = {}
        self._numbers: dict[str, Floats] = {}

    def read(
        self,
        expected: Mapping[str, States],
        discrete: Collection[str],
        blank_state: Collection[str],
        size: tuple[float, float],
    ) -> dict[str, Column]:
        model, frame, headers, kinds = self._model, self._frame, self._headers, self._model.kinds
        rules = {
            each: rule
            for name, rule in model.binning.items()
            for each in model.same_states_as(name)
        }
        shown = [name for name in model.variables if name in headers and name not in rules]
        open_ones = [
            name
            for name in shown
            if model.domain(name) is None
            and name not in discrete
            and model.cpd_name(name) not in kinds
        ]
        plain = set(plainly_measured(frame, [headers[name] for name in open_ones]))
        wanted = {
            v: headers[v] for v in shown if model.domain(v) != NUMBERS and headers[v] not in plain
        }
        columns = read_columns(frame, wanted, expected)
        for name in open_ones:
            if name not in columns or cells.are_measurements(columns[name], frame, *size):
                self.numeric.update(model.same_states_as(name))
        rules |= self._bins_needed(blank_state) if self.numeric else {}
        self.numeric -= rules.keys()
        for name in (each for each in model.variables if each in rules and each not in self.bins):
            self.bins |= dict.fromkeys(
                model.same_states_as(name), self._make_bins(name, rules[name])
            )
        binned = {name: headers[name] for name in self.bins if name in headers}
        kept = {name: column for name, column in columns.items() if name not in self.numeric}
        return kept | read_columns(frame, binned, self.bins)

    def _column(self, name: str) -> Floats:
        if name not in self._numbers:
            self._numbers[name] = read_numbers(self._frame, self._headers[name], self._unknown)
        return self._numbers[name]

    def _bins_needed(self, blank_state: Collection[str]) -> dict[str, Bins]:
        """For numbers that would leave a child without a CPD, or rows without an exact answer."""
        model, kinds, rules = self._model, self._model.kinds, dict[str, Bins]()
        tables = {
            *model.constraints,
            *(name for name, cpd in kinds.items() if not cpd.takes_numbers),
        }
        for name in (
            each for each in model.variables if each in self.numeric and each in self._headers
        ):
            children = [c for each in model.versions_of(name) for c in model.children(each)]
            discrete = [c for c in children if c not in self.numeric and model.domain(c) != NUMBERS]
            strict = [c for c in children if model.cpd_name(c) in tables]
            undeclared = [c for c in discrete if model.cpd_name(c) not in kinds]
            if strict:
                reason = f"the CPD of {strict[0]!r} needs states"
            elif not (undeclared or name in blank_state) or not np.isnan(self._column(name)).any():
                continue
            elif undeclared:
                reason = (
                    f"it has blanks, for which {undeclared[0]!r} would have no exact probability"
                )
            else:
                reason = "its blanks are to be a state"
            rivals = max([1, *(len(self.numeric.intersection(model.parents(c))) for c in discrete)])
            rows = self._weights.sum() if self._weights.size else self._frame.height
            count = usual_count(rows, rivals)
            rules |= dict.fromkeys(model.same_states_as(name), Bins(quantiles=count))
            self._notes.append(
                f"{name!r} was cut into {count} equally full bins, since {reason}. "
                f"types= (--bins {name}=...) chooses others."
            )
        return rules

    def _make_bins(self, name: str, rule: Bins) -> Intervals:
        group = [each for each in self._model.same_states_as(name) if each in self._headers]
        numbers = np.concatenate([np.empty(0), *map(self._column, group)])
        weights = (
            np.tile(self._weights, len(group)) if self._weights.size else np.ones(len(numbers))
        )
        if not (weights[~np.isnan(numbers)] > 0).any():
            raise DataError(f"The data has no number for {name!r}, so give the edges of its bins.")
        classes = None if rule.by is None else np.tile(self._classes(name, rule.by), len(group))
        bins = make_bins(numbers, weights, rule.quantiles, classes)
        if not bins.edges:
            reason = f"no cut tells enough about {rule.by!r}" if rule.by else "it is constant"
            self._notes.append(f"{name!r} has only one bin, since {reason}.")
        return bins

    def _classes(self, name: str, by: str) -> Ints:
        frame = self._frame
        [column] = frame.columns([frame.require(by, f"the bins of {name!r}")], {})
        labels: dict[Any, int] = {}
        codes = [
            -1 if cells.is_blank(v, frame) else labels.setdefault(spelling(v), len(labels))
            for v in column.values
        ]
        if not 0 < len(labels) <= cells.MOST_WHOLE_NUMBERS // 5:
            raise DataError(
                f"The bins of {name!r} need a few classes, and {by!r} has {len(labels):,}."
            )
        return column.per_cell(codes, -1)

    def kinds(self, states: Mapping[str, States]) -> dict[str, CPD]:
        """Gaussians for the new numbers, and regressions for the discrete children of numbers."""
        model = self._model
        found: dict[str, CPD] = {
            model.cpd_name(v): Gaussian() for v in model.variables if v in self.numeric
        }
        if len(states) == len(model.variables) and not self.bins:
            return found
        taken = {*model.kinds, *model.cpds, *model.constraints}
        for name in (each for each in states if model.cpd_name(each) not in taken):
            parents = model.parents(name)
            # Bins would make a table with more rows than the data has.
            sparse = prod(len(states.get(each, ())) for each in parents) > max(
                1000, self._frame.height
            )
            if any(each not in states for each in parents) or (
                sparse and self.bins.keys() & set(parents)
            ):
                found[model.cpd_name(name)] = Logistic() if len(states[name]) == 2 else Softmax()
        return found


def describe_types(model: BayesianNetwork) -> dict[str, str]:
    """What each variable is, unless all simply have states."""
    kinds = model.kinds

    def of(name: str) -> str:
        if states := model.domain(name):
            return "binned" if isinstance(states, Intervals) else "discrete"
        density = kinds[model.cpd_name(name)].density
        return "count" if density and density.whole else "continuous"

    found = {name: of(name) for name in model.own_variables}
    return found if set(found.values()) != {"discrete"} else {}
