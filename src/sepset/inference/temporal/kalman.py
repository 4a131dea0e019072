"""The engine for slices of linear Gaussians, whose discrete parents are observed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sepset.core.arrays import Floats, Ints, ints
from sepset.core.errors import TooLarge
from sepset.core.moments import record_size
from sepset.core.vectors import LANES, aligned
from sepset.inference.temporal import kalman_kernels as k
from sepset.inference.temporal.engine import Answers, Engine, Goal, Request, Stage, Tally
from sepset.inference.temporal.steps import ALWAYS, NEVER, SOMETIMES, Steps
from sepset.models.cpds.density import Density
from sepset.models.cpds.gaussian_algebra import INTERCEPT, SLOPES, VARIANCE
from sepset.models.window import Window
from sepset.models.wiring import Node


class Loaded(NamedTuple):
    equations: dict[str, Floats]
    """By CPD."""
    systems: list[k.System]
    """The only one, once it is made, where no state switches among several."""


_NOTHING = np.empty(0)


class Kalman(Engine):
    def __init__(self, window: Window, sights: Sequence[int], request: Request) -> None:
        self.window, self.request, layout = window, request, window.layout
        sight = dict(zip(window.sources, sights, strict=True))
        self.entering, self.leaving = (
            ints(layout.columns[c] for name in names for c in window.columns_of(name) if sight[c])
            for names in window.interface
        )
        self.output = ints(n for node in layout.nodes for n in node.numbers[-node.outputs :])
        self.targets = [
            name
            for name in (() if request.goal.maximises else request.targets)
            if name in window.own_columns and sight[name]
        ]
        parents = {n for node in layout.nodes for n in node.numbers[:-1]}
        self.causes = ints(
            [*parents.difference(self.output.tolist()), *filter(parents.__contains__, self.output)]
        )
        self.rows = len(layout.columns) + len(self.entering)
        self.padded = _padded(self.rows)
        own = [sight[name] for name in np.array([*layout.columns])[self.output]]
        self.sources = max(len(self.entering) + len(own) - own.count(ALWAYS), len(self.leaving), 1)
        self.observations = len(own) - own.count(NEVER)
        self.width = (
            2 * self.rows
            + len(self.entering) ** 2
            + (self.sources + self.observations) * self.padded
        )
        # Without blanks or switches nearly every step shares one record, and is too cheap to cut.
        varies = SOMETIMES in own or bool(layout.names)
        self.forgets = (
            varies and request.goal is not Goal.DRAW and not window.template.slices.static
        )
        self.cost = 100 + 10 * self.rows + varies * self.width * (1 + self.sources / 10)

    def load(self, values: Floats) -> Loaded:
        layout = self.window.layout
        equations = {
            name: layout.densities[name].at(values[layout.value_places[name]]).equations()
            for name in {node.cpd for node in layout.nodes}
        }
        return Loaded(equations, [])

    def opening(self, mode: int) -> Floats:
        return np.zeros(len(self.entering) * (1 + len(self.entering)))

    def closing(self, mode: int, message: Floats, random: np.random.Generator | None) -> Floats:
        count = len(self.leaving)
        last = np.zeros_like(message)
        last[:, count:, 0] = np.eye(count).reshape(-1)
        last[:, :count] = random.standard_normal(last[:, :count].shape) if random else 0.0
        return last

    def seam(self, mode: int, forward: Floats, backward: Floats | None) -> Floats:
        count = len(self.leaving)
        root = forward[:, count:, 0].reshape(len(forward), count, count)
        sd = np.sqrt((root**2).sum(axis=2)) + 1e-150
        scaled = (root / sd[..., None]).reshape(len(root), -1)
        means = forward[:, :count, 0] / sd
        parts = [np.log(sd), means, scaled, *([] if backward is None else [backward[..., 0]])]
        return np.hstack(parts)[..., None]

    def stage(self, steps: Steps, first: Ints, count: Ints) -> Stage:
        return _Stage(self, steps, first, count)


class _Tape(NamedTuple):
    groups: slice
    system: k.System
    arrays: k.Tape
    configurations: list[Ints]


class _Stage(Stage):
    def __init__(self, kalman: Kalman, steps: Steps, first: Ints, count: Ints) -> None:
        super().__init__(first, count)
        self._kalman, self._layout = kalman, kalman.window.layout
        rows = steps.gather(kalman.window, first, count, self.length)
        self._cells = np.empty((len(rows), len(rows.numbers)))
        for number, column in enumerate(rows.numbers):
            self._cells[:, number] = np.nan if column is None else column
        self._codes = rows.codes

    def _patterns(self, span: slice) -> tuple[Ints, list[Ints]]:
        """Each row's joint state of the discrete parents, and the nodes' configurations."""
        codes, cards = self._codes[:, span], self._layout.graph.cards
        pattern, examples = np.zeros(codes.shape[1], np.int64), np.zeros(1, np.int64)
        for column, card in zip(codes, cards, strict=False):
            _, examples, pattern = np.unique(pattern * card + column, True, True)
        configurations = []
        for node in self._layout.nodes:
            configurations.append(np.zeros(len(examples), np.int64))
            for variable in node.states:
                configurations[-1] = (
                    configurations[-1] * cards[variable] + codes[variable, examples]
                )
        return pattern, configurations

    def _system(self, loaded: Loaded, configurations: Sequence[Ints]) -> k.System:
        if loaded.systems:
            return loaded.systems[0]
        kalman, patterns = self._kalman, max(map(len, configurations), default=1)
        equations = np.zeros((patterns, SLOPES + self._cells.shape[1], kalman.padded))
        for node, own in zip(self._layout.nodes, configurations, strict=True):
            found = loaded.equations[node.cpd][own].transpose(0, 2, 1)
            columns = np.array([*range(SLOPES), *(SLOPES + number for number in node.numbers)])
            equations[:, columns[: found.shape[1], None], node.numbers[-node.outputs :]] = found
        slopes = equations[..., : _padded(kalman.output.max(initial=0) + 1)].take(
            SLOPES + kalman.causes, 1
        )
        sds = np.sqrt(equations[:, VARIANCE])
        places = kalman.entering, kalman.leaving, kalman.output, kalman.causes
        system = k.System(*places, slopes, equations[:, INTERCEPT].copy(), sds)
        loaded.systems.extend([] if self._layout.names else [system])
        return system

    def forward(
        self, loaded: Loaded, mode: int, groups: slice, message: Floats, answers: Answers | None
    ) -> tuple[Floats, Floats, _Tape]:
        kalman, span = self._kalman, slice(groups.start * self.length, groups.stop * self.length)
        pattern, configurations = self._patterns(span)
        system = self._system(loaded, configurations)
        rows = len(pattern)
        after = len(kalman.leaving)
        tape = k.Tape(
            self._cells[span], pattern, self.count[groups].reshape(-1),
            np.empty((rows, kalman.rows)), np.empty(rows, np.int64), np.empty(rows, np.int64),
            np.empty((rows, len(kalman.entering) ** 2)),
            _columns(kalman, rows, kalman.observations), np.empty((rows, kalman.observations, 2)),
            _columns(kalman, rows, kalman.sources), np.empty(rows, np.int64),
        )  # fmt: skip
        leaving, log_z = np.empty((len(message), after * (1 + after))), np.empty(len(message))
        out = answers.step_logs if answers else None
        logs, work = _NOTHING if out is None else np.empty(rows), aligned(2, kalman.padded)
        k.forward(system, tape, message.reshape(message.shape[:2]), leaving, log_z, logs, work)
        if not kalman.request.goal.counts and (
            np.isnan(log_z).any() or not np.abs(leaving).max(initial=0) < 1e150
        ):
            raise TooLarge(
                "The model's numbers grow until floats cannot tell them apart at the scale of "
                "their noise. Look for a slope above 1 across a long gap or forecast, or for a "
                "wild value."
            )
        if out is not None:
            self.write(groups, logs, out)
        return leaving[..., None], log_z[:, None], _Tape(groups, system, tape, configurations)

    def backward(
        self,
        tape: _Tape,
        message: Floats,
        weights: Floats,
        answers: Answers | None,
        tally: Tally | None,
    ) -> Floats:
        kalman, layout, (groups, system, arrays, configurations) = self._kalman, self._layout, tape
        (rows, numbers), before = arrays.cells.shape, len(kalman.entering)
        goal = {Goal.FILTER: k.FILTER, Goal.DRAW: k.DRAW}.get(kalman.request.goal, k.SMOOTH)
        noise = np.empty((0, 0))
        if answers and goal == k.DRAW:
            noise = self.random(groups, answers.seed).standard_normal((rows, kalman.sources))
        targets = kalman.targets if answers else []
        found = np.empty((len(targets), 2, rows))
        records = np.zeros((len(system.sds) if tally else 0, record_size(numbers, False)))
        leaving = np.zeros((len(message), before * (1 + before)))
        k.backward(
            system, arrays, goal, message.reshape(message.shape[:2]), leaving, weights.reshape(-1),
            noise, ints(layout.columns[name] for name in targets), found, records.reshape(-1),
            aligned(1 + kalman.sources, kalman.padded), aligned(1 + kalman.rows, kalman.padded),
        )  # fmt: skip
        for name, both in zip(targets, found, strict=True):
            assert answers
            out = answers.by_target[name]
            self.write(groups, both[: len(out)], out)
        for node, own in zip(layout.nodes, configurations, strict=True) if tally else ():
            assert tally
            statistics = _statistics(layout.densities[node.cpd], node, records, numbers, own)
            layout.add_statistics(tally.counts, node.cpd, statistics)
        return leaving[..., None]


def _padded(size: int) -> int:
    return -(-size // LANES) * LANES


def _columns(kalman: Kalman, rows: int, count: int) -> Floats:
    return aligned(rows * count, kalman.padded).reshape(rows, count, kalman.padded)


def _statistics(
    density: Density, node: Node, records: Floats, width: int, configurations: Ints
) -> Floats:
    """A node's, from records over all the numbers for each pattern."""
    own, count = np.array(node.numbers), density.configuration_count
    weights, means = records[:, :1], records[:, 1 + own]
    scatters = records[
        :, 1 + width + np.maximum.outer(own, own) * width + np.minimum.outer(own, own)
    ]
    total = np.bincount(configurations, weights[:, 0], count)[:, None]
    centres, spreads = np.zeros((count, len(own))), np.zeros((count, len(own), len(own)))
    np.add.at(
        centres, configurations, means * (weights / np.where(total > 0, total, 1)[configurations])
    )
    apart = means - centres[configurations]
    np.add.at(spreads, configurations, scatters + (weights * apart)[:, :, None] * apart[:, None])
    spread = np.einsum("cii->ci", spreads) if density.diagonal else np.tril(spreads)
    return np.hstack([total, centres, spread.reshape(count, -1)]).reshape(-1)
