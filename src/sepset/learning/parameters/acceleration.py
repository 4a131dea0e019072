"""Guesses at where EM is heading, for many starts at once. The caller rejects any that go downhill.

Anderson mixing fits the last few steps, and so handles many slow directions together. It is drawn
to saddles as well as peaks, so after a rejection come two plain steps and a SQUAREM jump (Varadhan
and Roland, 2008), which speeds away from a saddle. Both work on the square roots of the parameters,
where one that creeps towards zero is no harder than any other. Densities' values go as they are.
"""

import numpy as np

from sepset.core.arrays import Flags, Floats
from sepset.learning.parameters.rules import Rules

_MEMORY = 8
_FIRST_PLAIN_STEPS = 5
"""Early steps bend too much to be extended."""
_MIX, _JUMP = 0, 1
"""A start's phase counts down through plain steps to these."""


class Accelerator:
    """Every array has a row for each start that is still running."""

    def __init__(self, rules: Rules, starts: Floats, pseudocounts: Floats, weight: float) -> None:
        self._rules, self._pseudocounts, self._weight = rules, pseudocounts, weight
        self._calls = 0
        self._phase = np.full(len(starts), _JUMP + _FIRST_PLAIN_STEPS)
        self._damping = np.full(len(starts), 1e-2)
        self._reach = np.full(len(starts), 4.0)
        self._end, self._step = self._roots(starts), np.zeros_like(starts)
        self._end_changes = np.zeros((len(starts), _MEMORY, starts.shape[1]))
        self._step_changes = np.zeros_like(self._end_changes)

    def keep(self, running: Flags) -> None:
        for name, array in vars(self).items():
            if isinstance(array, np.ndarray) and array is not self._pseudocounts:
                setattr(self, name, array[running])

    def propose(self, values: Floats, updated: Floats, counts: Floats) -> Floats:
        """Where to go from `values`, whose EM step gives `counts` and leads to `updated`."""
        end = self._roots(updated)
        step = end - self._roots(values)
        if self._calls:
            self._end_changes[:, self._calls % _MEMORY] = end - self._end
            self._step_changes[:, self._calls % _MEMORY] = step - self._step
        last_step, self._end, self._step = self._step, end, step
        self._calls += 1
        if self._phase.min() > _JUMP:
            return updated
        size, scale = self._rules.layout.size, np.ones_like(end)
        scale[:, size:] = self._rules.sensitivities(values, counts) / 2
        target = self._mix(counts, scale[:, size:]) if self._phase.min() == _MIX else end
        if (self._phase == _JUMP).any():
            target = np.where(self._phase[:, None] == _JUMP, self._jump(last_step, scale), target)
        # EM can hardly leave zero, so a guess may go only most of the way there.
        target = np.where(end != 0, target, 0.0)
        target[:, :size] = self._rules.normalise(np.maximum(target, end / 10)[:, :size] ** 2)
        usable = (self._phase <= _JUMP) & self._rules.are_valid(target)
        return np.where(usable[:, None], target, updated)

    def _roots(self, values: Floats) -> Floats:
        size = self._rules.layout.size
        return np.hstack([np.sqrt(values[:, :size]), values[:, size:]])

    def judge(self, fell: Flags) -> Flags:
        """Learn which proposals lowered the objective, and say which of those to take back."""
        mixed, jumped = self._phase == _MIX, self._phase == _JUMP
        self._damping[mixed] *= np.where(fell[mixed], 16, 1 / 4)
        self._reach[jumped] *= np.where(fell[jumped], 1 / 4, 4)
        self._damping, self._reach = self._damping.clip(1e-8, 1), self._reach.clip(2, 1e6)
        self._phase = np.where(mixed & fell, _JUMP + 2, np.maximum(self._phase - 1, _MIX))
        rejected: Flags = fell & (mixed | jumped)  # A plain step falls only by rounding.
        return rejected

    def _mix(self, counts: Floats, scale: Floats) -> Floats:
        layout = self._rules.layout
        # Rows weigh as much as the data behind them, which makes this the Fisher metric.
        mass = layout.spread(layout.row_sums(counts + self._pseudocounts))
        mass = np.hstack([mass, scale**2 * self._weight / 2])
        weighted = self._step_changes * mass[:, None]
        gram = np.einsum("rip,rjp->rij", weighted, self._step_changes)
        diagonal = np.einsum("rii->ri", gram)
        diagonal += diagonal * self._damping[:, None] + 1e-100
        shares = np.linalg.solve(gram, np.einsum("rip,rp->ri", weighted, self._step)[..., None])
        mixed: Floats = self._end - np.einsum("ri,rip->rp", shares[..., 0], self._end_changes)
        return mixed

    def _jump(self, last_step: Floats, scale: Floats) -> Floats:
        bend = self._step - last_step
        squares = [((each * scale) ** 2).sum(axis=1) for each in (last_step, bend)]
        length = np.sqrt(squares[0] / (squares[1] + 1e-300))
        length = length.clip(1, self._reach)
        self._reach = np.where(self._phase == _JUMP, length, self._reach)
        extra = length[:, None] - 1
        jumped: Floats = self._end + 2 * extra * self._step + extra**2 * bend
        return jumped
