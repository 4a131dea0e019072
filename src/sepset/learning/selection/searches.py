"""Recipes that learn the arcs too."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from sepset.core.bins import Bins
from sepset.core.errors import DataError, listing
from sepset.core.graphs import names_in
from sepset.core.states import States
from sepset.data.coding import find_headers
from sepset.data.frames import Frame
from sepset.data.timeline import Timing
from sepset.learning.selection.recipes import Network, Part, Recipe, check_options, widened
from sepset.learning.selection.refitting import bin_rules
from sepset.learning.structure.learn import Job, learn
from sepset.learning.structure.methods import METHODS
from sepset.learning.structure.scores import SCORES
from sepset.models.network import BayesianNetwork
from sepset.models.template import Template
from sepset.models.training import BDe


class Learn(Recipe):
    def __init__(self, options: Mapping[str, Any], groups: Sequence[str]) -> None:
        check_options(options, learn)
        super().__init__(options)
        ignored = names_in(options.get("ignore") or (), "ignore=")
        self.options["ignore"] = list(dict.fromkeys([*ignored, *groups]))

    @property
    def timing(self) -> Timing | None:
        return super().timing or (Timing() if self.options.get("lags") else None)

    def settle(self, frame: Frame, test: Frame | None) -> None:
        self._settle(frame, test, declared=self.options.get("states") or {})

    def _settle(self, frame: Frame, test: Frame | None, declared: Mapping[str, Any]) -> None:
        material = Job.of(frame, **self.options).material
        self.options |= material.settled()
        self.notes += material.observations.notes
        states = self.options["states"]
        found = {
            v: each for v, each in states.items() if type(each) is States and v not in declared
        }
        self.options["states"] = states | self._widened(found, test)

    def make(self, frame: Frame, part: Part) -> Network:
        model: Network = learn(part(frame), **self.options)
        return model


def former_search(network: BayesianNetwork) -> dict[str, Any]:
    """The options of `learn` that gave its arcs, if it had them from a search that has a name."""
    if not network.is_fitted or not (structure := network.report.structure):
        return {}
    methods = [name for name, each in METHODS.items() if each.title == structure.method]
    scores = [name for name, each in SCORES.items() if each.title == structure.score]
    if not methods or (structure.score and not scores):
        return {}
    priors = list(network.training.priors.values())
    plain = all(isinstance(each, str | float | BDe) and each == priors[0] for each in priors)
    return {
        "method": methods[0],
        "score": scores[0] if scores else "auto",
        "prior": priors[0] if plain else "auto",
        "hidden": {name: network.states(name) for name in network.report.hidden} or None,
        "blank_state": network.training.blank_state,
        "lags": network.slices.order or 1 if isinstance(network, Template) else None,
    }


class Relearn(Learn):
    """For a learned network: its search again, over its variables."""

    def __init__(
        self, network: BayesianNetwork, options: Mapping[str, Any], groups: Sequence[str]
    ) -> None:
        super().__init__(options, groups)
        self._network = network
        self.notes.append(
            f"The model's arcs came from data, so each fold learned its own, with method="
            f"{options['method']!r}. A model does not remember limits such as require= or "
            "max_parents=: give any again. refit=False (--no-refit) checks it on new rows."
        )

    def settle(self, frame: Frame, test: Frame | None) -> None:
        network, options = self._network, self.options
        shown = [v for v in network.own_variables if v not in network.report.hidden]
        headers = find_headers(frame, shown)
        if lacking := [name for name in shown if name not in headers]:
            raise DataError(f"The data has no column {listing(lacking)} to learn the arcs from.")
        known = {*headers.values(), *options["ignore"]}
        options["ignore"] = [*options["ignore"], *(n for n in frame.names if n not in known)]
        declared = {**(options.get("states") or {}), **(options.get("types") or {})}
        rules = {headers[v]: rule for v, rule in bin_rules(network).items() if v not in declared}
        domains = {
            headers[v]: network.domain(v)
            for v in shown
            if v not in declared and headers[v] not in rules
        }
        states = {name: each for name, each in domains.items() if each}
        if options.get("unknown") != "blank":
            states |= widened(states, frame)
        options["states"] = states | dict(options.get("states") or {})
        types = {name: "continuous" for name, each in domains.items() if not each}
        options["types"] = types | dict(options.get("types") or {})
        # Ties leave fewer bins than were asked for, so where learn has a rule it is the better one.
        own = Job.of(frame, **options).material.settled()["types"] if rules else {}
        options["types"] |= {
            v: each for v, each in rules.items() if not isinstance(own.get(v), Bins)
        }
        self._settle(frame, test, declared)
