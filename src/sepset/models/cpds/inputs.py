"""In place of a CPD, for a variable that a model conditions on and does not explain."""

from __future__ import annotations

from collections.abc import Sequence

from sepset.models.cpds.protocol import CPD
from sepset.models.wiring import Wiring


class Input(CPD):
    kind = ""
    is_input = True

    def wire(self, wiring: Wiring, members: Sequence[int]) -> None:
        pass


class NumericInput(Input):
    kind = ""
    numeric = True
