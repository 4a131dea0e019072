"""`--hidden h=auto` and `--hidden h=2..6`, which leave a count of states to the data."""

from __future__ import annotations

import re
from collections.abc import Mapping
from math import isfinite
from typing import Annotated, Any

from typer import Option

from sepset.core.errors import ModelError, listing
from sepset.core.states import State
from sepset.learning.selection.state_counts import Criterion, StateChoice

CriterionOption = Annotated[
    Criterion | None,
    Option(
        help="What chooses for --hidden VAR=auto. By default, bic.", rich_help_panel="The model"
    ),
]


def left_open(
    declared: Mapping[str, int | list[State]], criterion: str | None, validation: str | None
) -> tuple[str, range | None] | None:
    """The variable whose count is to be chosen, and the counts to try if they are given."""
    found: dict[str, range | None] = {}
    for name, states in declared.items():
        text = str(states[0]) if isinstance(states, list) and len(states) == 1 else ""
        ends = re.fullmatch(r"([0-9]{1,3}) *\.\. *([0-9]{1,3})", text)
        if ends and 0 < int(ends[1]) <= int(ends[2]):
            found[name] = range(int(ends[1]), int(ends[2]) + 1)
        elif text.lower() == "auto":
            found[name] = None
        elif text:
            raise ModelError(
                f"--hidden takes {name}=3, {name}=auto, a range such as {name}=2..6, or two or "
                f"more states such as {name}=low,high; not {text!r}."
            )
    if len(found) > 1:
        raise ModelError(
            f"Only one count can be chosen at a time: fix all but one of {listing(found)}."
        )
    if criterion and not found:
        raise ModelError("--criterion chooses a number of states, so it needs --hidden VAR=auto.")
    if validation and found:
        raise ModelError(
            "--validation is for one number of states. To choose the number by held-out rows, "
            "use --criterion held-out."
        )
    return next(iter(found.items()), None)


def document(choice: StateChoice[Any]) -> dict[str, Any]:
    table = [
        each._asdict() | {"score": each.score if isfinite(each.score) else None}
        for each in choice.table
    ]
    facts = {name: getattr(choice, name) for name in ("variable", "criterion", "count", "notes")}
    return facts | {"table": table}
