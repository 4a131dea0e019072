"""Plain-text tables, for `repr` and `print`."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice

MOST_ROWS = 40


def printable(value: object) -> str:
    """Text with control characters spelt out, so that a name cannot command a terminal."""
    text = str(value)
    return (
        text
        if text.isprintable()
        else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
    )


def probability(value: float) -> str:
    """Four decimals, but never 0 or 1 for what is merely close to them."""
    if 0 < value < 5e-5:
        return f"{value:.0e}"
    return "0.9999" if 0.9999 < value < 1 - 1e-12 else f"{value:.4f}"


def figure(value: float) -> str:
    """Six significant digits."""
    return f"{value + 0.0:.6g}"


def grid(
    header: Sequence[object], rows: Iterable[Sequence[object]], count: int, most: int = MOST_ROWS
) -> str:
    """Align `count` rows under a header, and cut a long table short."""
    cells = [[printable(cell) for cell in row] for row in (header, *islice(rows, most))]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
    if count > most:
        lines.append(f"... and {count - most:,} more rows")
    return "\n".join(lines)


def quantity(amount: float, units: Mapping[str, float]) -> str:
    """To two figures, in the first of the units that it fills, or else in the last."""
    unit = next((unit for unit, size in units.items() if amount >= size), list(units)[-1])
    return f"{float(f'{amount / units[unit]:.2g}'):,.10g} {unit}"


def labelled(facts: Iterable[tuple[str, object]]) -> str:
    """A line for each fact, after its label."""
    return "\n".join(f"{label:<15}{printable(fact)}" for label, fact in facts)
