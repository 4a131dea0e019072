"""`sample`, for every kind of model."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sepset.core import options
from sepset.core.errors import ModelError
from sepset.data.frames import Labels, polars_frame
from sepset.inference.evidence import Given
from sepset.inference.methods import Method
from sepset.inference.sampling.forward import draw_columns
from sepset.inference.temporal import verbs
from sepset.models.base import Model
from sepset.models.dynamic import DynamicNetwork

if TYPE_CHECKING:
    import polars as pl


def sample(
    model: Model | DynamicNetwork,
    n: int,
    given: Given | None = None,
    do: Given | None = None,
    seed: int | None = None,
    method: Method = "exact",
    *,
    sequences: int | None = None,
) -> pl.DataFrame:
    """Draw `n` independent rows, exactly, also under evidence. Text states come as Enum columns.

    From a dynamic network they are the `n` steps of a sequence, and a value in `given` or `do` is
    one for all steps or a list with one for each. With `sequences` there are that many, told apart
    by the columns `sequence` and `time`.
    """
    if isinstance(model, DynamicNetwork):
        return verbs.sample(model, n, sequences, given, do, seed)
    if sequences is not None:
        raise ModelError(
            "sequences= is for a DynamicNetwork. The rows of this model are independent."
        )
    found = draw_columns(model, options.whole(n, "n"), given, do, options.generator(seed), method)
    states = model.layout.states
    columns = {
        n: Labels(states[n], found[n]) if n in states else found[n] for n in model.column_names
    }
    return polars_frame(columns, categorical=True)
