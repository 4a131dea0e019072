"""Recipes that learn the arcs too."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from sepset.core.bins import Bins
from sepset.core.errors import DataError, ModelError, listing
from sepset.core.graphs import names_in
from sepset.core.states import States, number_in
from sepset.data.coding import find_headers
from sepset.data.frames import Frame
from sepset.data.timeline import Timing
from sepset.learning.selection.recipes import Network, Part, Recipe, check_options, widened
from sepset.learning.selection.refitting import bin_rules
from sepset.learning.structure.learn import Job, learn
from sepset.learning.structure.methods import METHODS, PC, TAN, Search, search_of
from sepset.learning.structure.scores import SCORES, Score
from sepset.models.network import BayesianNetwork
from sepset.models.template import Template
from sepset.models.training import BDe, Structure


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


def was_learned(network: BayesianNetwork) -> bool:
    return network.is_fitted and network.report.structure is not None


def _former_method(network: BayesianNetwork, structure: Structure) -> str | Search | None:
    """A model keeps only the title of its search."""
    if structure.method == TAN.title:
        hub = max(network.own_variables, key=lambda name: len(network.children(name)))
        return TAN(hub, forest=structure.score == SCORES["auto"].title)
    if (named := _named(METHODS, structure.method)) is None and 0 < _last(structure.method) < 1:
        return PC(alpha=_last(structure.method))
    return named


def _former_score(title: str) -> str | BDe | None:
    if named := _named(SCORES, title) if title else "auto":
        return named
    size = _last(title)
    return BDe(size) if size and Score.of(BDe(size)).title == title else None


def _named(known: Mapping[str, Search | Score], title: str) -> str | None:
    return next((name for name, each in known.items() if each.title == title), None)


def _last(title: str) -> float:
    """The number that ends a title, or else 0."""
    return number_in(re.split("[ (]", title.rstrip(")"))[-1]) or 0


def _former_options(network: BayesianNetwork) -> dict[str, Any]:
    """Those of `learn` that it remembers, besides the method and the score."""
    priors = list(network.training.priors.values())
    plain = all(isinstance(each, str | float | BDe) and each == priors[0] for each in priors)
    return {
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
        structure = network.report.structure
        assert structure is not None
        former = _former_method(network, structure)
        method = options.get("method") or former
        # A score that came with the former method may not suit another.
        usual = former and search_of(former).usual_score.title == structure.score
        chosen = method and search_of(method).scored and not usual
        score = options.get("score") or _former_score(structure.score if chosen else "")
        if method is None or score is None:
            option, title = ("score", structure.score) if method else ("method", structure.method)
            raise ModelError(
                f"The model's arcs came from data, so each fold must learn its own, and it does "
                f"not remember enough of its {option}, {title}. Give {option}= (--{option}), or "
                "check it on new rows with refit=False (--no-refit)."
            )
        options = {**_former_options(network), **options, "method": method, "score": score}
        super().__init__(options, groups)
        self._network = network
        self.notes.append(
            f"The model's arcs came from data, so each fold learned its own, with method="
            f"{method!r}. A model does not remember limits such as require= or "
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
