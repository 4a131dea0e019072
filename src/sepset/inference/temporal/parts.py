"""Which engine serves which variables.

Given the inputs, the graph's components are independent. So are a component's linked Gaussians and
the rest of it, if all that joins them is observed.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from sepset.core.arrays import Floats
from sepset.core.errors import NoExactMethod, TooLarge, listing
from sepset.core.machine import memory_limit
from sepset.inference.temporal.chain import Chain
from sepset.inference.temporal.chain_program import TERM_BYTES
from sepset.inference.temporal.engine import ADVICE, Answers, Engine, Request
from sepset.inference.temporal.kalman import Kalman
from sepset.inference.temporal.segments import Segments
from sepset.inference.temporal.steps import ALWAYS, SOMETIMES, Steps
from sepset.inference.temporal.sweeper import Sweeper
from sepset.models.template import Template
from sepset.models.window import window_of

Variables = tuple[str, ...]
SightOf = Callable[[str, int], int]
"""Of a column, at a step counted from the present one."""
Key = tuple[Variables, type[Engine]]
"""A component, and the engine for one of its parts."""

FEW_TERMS, _NARROWER = 20_000, 30
_SHORT = 30
"""An unrolled network of more steps is no easier than its slices."""


def split(
    template: Template, component: Variables, is_open: Callable[[str], bool]
) -> dict[type[Engine], Variables]:
    """`is_open` says whether a column has blanks."""
    slices = template.slices
    lacking = {name for name in component if any(map(is_open, template.columns_of(name)))}
    numbers = {name for name in lacking if not template.domain(name)}
    linked = {name for name in numbers if slices.carries(name)}
    for _ in component if linked else ():
        count = len(linked)
        for name in component:
            family = {name, *(parent.variable for parent in slices.parents[name])} & numbers
            linked |= {name, *family} if family & linked else set()
        if count == len(linked):
            break
    for name in (each for each in component if each in linked):
        sources = [name, *(early for early, (own, _) in slices.early.items() if own == name)]
        kinds = (template.kinds.get(template.cpd_name(each)) for each in sources)
        switches = [p.variable for p in slices.parents[name] if p.variable in lacking - numbers]
        if not all(getattr(type(cpd), "linear", False) for cpd in kinds):
            reason = f"{name!r} is not Gaussian"
        elif switches:
            reason = f"{name!r} also depends on the state of {switches[0]!r}, which is not observed"
        else:
            continue
        hidden = listing(each for each in component if each in linked & numbers)
        raise NoExactMethod(
            f"No exact method applies: later steps depend on the number {hidden}, which is not "
            f"always observed, and {reason}. {ADVICE}"
        )
    parts: dict[type[Engine], Variables] = {
        Kalman: tuple(name for name in component if name in linked),
        Chain: tuple(name for name in component if name not in linked),
    }
    return {kind: own for kind, own in parts.items() if own}


def engine_for(
    template: Template,
    kind: type[Engine],
    variables: Variables,
    sight_of: SightOf,
    request: Request,
    step: int,
) -> Engine:
    window = window_of(template, variables, step, 1)
    sights = tuple(sight_of(*place) for place in window.sources.values())
    key = kind, window, sights, request
    if (engine := template.memo.get(key)) is None:
        template.remember(key, engine := kind(window, sights, request))
    return engine


def too_wide(chain: Chain) -> TooLarge:
    names = listing(chain.window.layout.names[each] for each in chain.order[0].before)
    return TooLarge(
        f"One exact step needs {float(min(chain.term_count, 1e300)):.3g} terms, for the joint "
        f"states of {names or 'its variables'}, which is more than fits in memory. {ADVICE}"
    )


def fits(chain: Chain) -> bool:
    return TERM_BYTES * chain.term_count + 30 * chain.width < memory_limit()


class Pass:
    """One request, over all the steps. One that is `reused` runs under many values."""

    def __init__(self, steps: Steps, request: Request, *, reused: bool = False) -> None:
        self.steps, self.request, self._reused = steps, request, reused
        self.sweepers: dict[Key, Sweeper] = {}
        self.unrolled: list[Segments] = []
        template, plain = steps.template, list[str]()
        for component in template.slices.components if steps.timeline.size else ():
            try:
                parts = split(template, component, lambda name: steps.sights[name] != ALWAYS)
            except NoExactMethod:
                self.unrolled.append(segments := Segments(steps, component))
                if segments.longest_blank_number() > _SHORT:
                    raise
                continue
            for kind, variables in parts.items():
                if not any(template.slices.carries(v) and steps.has_blanks(v) for v in variables):
                    plain += variables
                elif self._suits(kind, variables):
                    engine_at = partial(self._engine, kind, variables, self._sight)
                    self.sweepers[component, kind] = Sweeper(steps, engine_at, reused=reused)
                else:
                    self.unrolled.append(Segments(steps, variables))
        self.unrolled += [Segments(steps, tuple(plain))] if plain else []

    def _sight(self, name: str, offset: int) -> int:
        return self.steps.sights[name]

    def _usual_sight(self, name: str, offset: int) -> int:
        sight = self.steps.sights[name]
        return ALWAYS if sight == SOMETIMES and self.steps.blanks(name).mean() < 0.3 else sight

    def _engine(
        self, kind: type[Engine], variables: Variables, sight_of: SightOf, step: int
    ) -> Engine:
        return engine_for(self.steps.template, kind, variables, sight_of, self.request, step)

    def _suits(self, kind: type[Engine], variables: Variables) -> bool:
        """If not, the steps are better unrolled, where each blank costs only what lies near it."""
        template, longest = self.steps.template, int(self.steps.timeline.lengths.max())
        if not self.steps.imposed.keys().isdisjoint(variables):
            return False
        step = min(template.slices.order, longest - 1)
        chain = self._engine(kind, variables, self._sight, step)
        if not isinstance(chain, Chain):
            return True
        if not chain.is_possible or any(
            node.cpd in template.sharp for node in chain.window.layout.nodes
        ):
            return False
        if chain.term_count <= FEW_TERMS:
            return True
        usual = self._engine(kind, variables, self._usual_sight, step)
        assert isinstance(usual, Chain)
        if not fits(usual) and longest > _SHORT:
            raise too_wide(chain)
        return fits(chain) and chain.term_count < _NARROWER * usual.term_count

    def answer(self, answers: Answers) -> Floats:
        """Fill in the answers, and give each sequence's log-likelihood or its best path's."""
        log_z, total = np.zeros(len(self.steps.timeline.lengths)), answers.step_logs
        parts: list[Sweeper | Segments] = [*self.sweepers.values(), *self.unrolled]
        for part in parts:
            own = answers.step_logs = None if total is None else np.zeros_like(total)
            if isinstance(part, Sweeper):
                log_z += part.run(self.steps.template.values, answers)[0]
            else:
                log_z += part.answer(self.request, answers)
            if total is not None and own is not None:
                total += own
            answers.seed += 2
        answers.step_logs = total
        return log_z
