"""What a slice's densities say about its open states, for a stage's rows.

A Gaussian with blanks needs an elimination for each row, which costs many look-ups. So where it
can, that is kept to the rows that really have one.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from sepset.core.arrays import Floats, Ints
from sepset.data.coding import CodedRows
from sepset.inference.hybrid import weighted
from sepset.inference.hybrid.terms import Scope, Terms
from sepset.inference.hybrid.weighted import Span
from sepset.inference.temporal.steps import SOMETIMES
from sepset.models.cpds.density import Density

Tables = Mapping[Scope, Floats]


def without_blanks(terms: Terms) -> Terms | None:
    """For the rows that show every number that is ever shown, if they have the same scopes."""
    blanks = terms.rows.number_blanks
    if terms.question.numbers or not (terms.systems and (blanks == SOMETIMES).any()):
        return None
    rows = replace(terms.rows, number_blanks=np.where(blanks == SOMETIMES, 0, blanks))
    whole = Terms(terms.layout, rows, terms.question)
    return whole if whole.scopes == terms.scopes else None


class Likelihoods:
    """`terms` and `whole` are for a specimen of the rows."""

    def __init__(self, terms: Terms, whole: Terms | None, rows: CodedRows) -> None:
        rows = replace(rows, blanks=terms.rows.blanks, number_blanks=terms.rows.number_blanks)
        self.usual, self._lacking, self._others = terms.over(rows), np.empty(0, np.int64), terms
        if whole is None:
            return
        numbers, lacking = list(rows.numbers), np.zeros(len(rows), bool)
        for number in np.flatnonzero(rows.number_blanks == SOMETIMES).tolist():
            blank = np.isnan(cells := np.asarray(numbers[number]))
            numbers[number] = np.where(blank, np.nan_to_num(cells[blank.argmin()]), cells)
            lacking |= blank
        self._lacking = np.flatnonzero(lacking)
        others = rows.take(self._lacking)
        self._others = terms.over(
            replace(others, blanks=rows.blanks, number_blanks=rows.number_blanks)
        )
        self.usual = whole.over(
            replace(rows, numbers=numbers, number_blanks=whole.rows.number_blanks)
        )

    def _within(self, span: Span) -> tuple[Span, Ints]:
        """The span among the other rows, and their places in this one."""
        start, stop = np.searchsorted(self._lacking, span).tolist()
        return (start, stop), self._lacking[start:stop] - span[0]

    def fill(self, densities: Mapping[str, Density], span: Span, zeros: Tables) -> None:
        self.usual.tables(densities, *span, self.usual.direct, zeros)
        if (own := self._within(span))[1].size:
            for scope, logs in self._others.tables(densities, *own[0], self._others.direct)[
                0
            ].items():
                zeros[scope][:, own[1]] = logs

    def add_statistics(
        self, densities: Mapping[str, Density], span: Span, weights: Tables, counts: Floats
    ) -> None:
        """It spoils the weights."""
        within, places = self._within(span)
        if places.size:
            shares = {scope: each.take(places, axis=1) for scope, each in weights.items()}
            weighted.add_statistics(
                self._others, self._others.direct, densities, within, shares, counts
            )
            for each in weights.values():
                each[:, places] = 0.0
        weighted.add_statistics(self.usual, self.usual.direct, densities, span, weights, counts)
