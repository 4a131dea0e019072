"""The Bayesian Interchange Format, as bnlearn, pgmpy, aGrUM and JavaBayes write it.

The scanner works a block at a time, and converts all of a table's numbers in one call.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import count, product

import numpy as np

from sepset.core.arrays import Floats
from sepset.core.errors import Error, FormatError, counted, listing, unknown
from sepset.core.graphs import names_in
from sepset.core.states import State, States
from sepset.models.base import Model
from sepset.models.family import Family
from sepset.models.network import BayesianNetwork
from sepset.models.table import BadRow, Table

_COMMENT_OR_QUOTE = re.compile(r'//[^\n]*|/\*(?s:.*?)(?:\*/|\Z)|"[^"\n]*"')
_PROPERTY = re.compile(r"(?<=[{;])\s*property\s[^;]*;", re.IGNORECASE)
_HEAD = re.compile(r"[\s;]*(network|variable|probability)\b([^{}]*)\{", re.IGNORECASE)
_VARIABLE = re.compile(
    r"\s*type\s+discrete\s*\[\s*([0-9]{1,9})\s*\]\s*\{([^{}]*)\}[\s;]*\}", re.IGNORECASE
)
_KEYWORD = re.compile(r"\b(table|default)\b([^;()]*);", re.IGNORECASE)
_PLAIN = re.compile(r"(?!(?i:property)$|.*(//|/\*))[^\s,;|(){}\"\0]+")


class _Fault(Exception):
    """A message, and how many lines into its block the fault is."""

    def __init__(self, message: str, lines: int = 0) -> None:
        super().__init__(message)
        self.lines = lines


class _Reader:
    def __init__(self, text: str) -> None:
        self.quoted: list[str] = []
        self.states: dict[str, States] = {}
        self.tables: dict[str, Table] = {}
        self._rows_by_label: dict[tuple[States, ...], dict[str, int]] = {}
        if '"' in text or "/" in text:
            text = _COMMENT_OR_QUOTE.sub(self._set_aside, text)
        if "roperty" in text or "ROPERTY" in text:
            text = _PROPERTY.sub(lambda found: "\n" * found[0].count("\n"), text)
        self.text = text

    def _set_aside(self, found: re.Match[str]) -> str:
        """Drop a comment, or swap a quoted name for a plain word. Lines keep their numbers."""
        if found[0].startswith('"'):
            self.quoted.append(found[0][1:-1])
            return f" \0{len(self.quoted) - 1} "
        return " " + "\n" * found[0].count("\n")

    def words(self, text: str) -> list[str]:
        words = text.replace(",", " ").replace("|", " ").split()
        return (
            [self.quoted[int(w[1:])] if w[0] == "\0" else w for w in words]
            if self.quoted
            else words
        )

    def labels(self, text: str, number: int) -> list[str]:
        """States are words, unless only commas give the right count: then they have spaces."""
        words = self.words(text)
        if len(words) == number or text.count(",") != number - 1:
            return words
        return [" ".join(self.words(label)) for label in text.split(",")]

    def read(self) -> BayesianNetwork:
        # Tables wait for the variables, which may come after them.
        for position, kind, head, body in sorted(self.blocks(), key=lambda b: b[1] != "variable"):
            try:
                if kind == "variable":
                    self.variable(head, body)
                elif kind == "probability":
                    self.table(head, body)
            except (_Fault, Error) as fault:
                raise self.error(position, str(fault), getattr(fault, "lines", 0)) from None
        if not self.states:
            raise FormatError("It declares no variables.")
        for name in self.states:
            if name not in self.tables:
                raise FormatError(f"{name!r} has no probability block. Is the file cut off?")
        return BayesianNetwork(
            {name: self.tables[name].parents for name in self.states}, self.states, self.tables
        )

    def error(self, position: int, message: str, lines: int = 0) -> FormatError:
        line = self.text.count("\n", 0, position) + lines + 1
        return FormatError(f"line {line}: {message}")

    def blocks(self) -> Iterator[tuple[int, str, str, str]]:
        """Each block's position, kind, head and body."""
        text, position = self.text, 0
        while head := _HEAD.match(text, position):
            kind, start = head[1].lower(), head.end()
            position = text.find("}", start) + 1
            if position and kind == "variable" and "{" in text[start:position]:
                position = text.find("}", position) + 1
            if not position:
                raise self.error(start, f"This {kind} block never ends. Is the file cut off?")
            yield start, kind, head[2], text[start:position]
        if rest := text[position:].lstrip("; \t\r\n"):
            message = f"Expected a network, variable or probability block, not {rest[:30]!r}."
            raise self.error(len(text) - len(rest), message)

    def variable(self, head: str, body: str) -> None:
        names, found = self.words(head), _VARIABLE.fullmatch(body)
        if len(names) != 1 or not found:
            raise _Fault("Expected `variable name { type discrete [ 2 ] { a, b }; }`.")
        [name], labels = names, self.labels(found[2], int(found[1]))
        if name in self.states:
            raise _Fault(f"The variable {name!r} is declared twice.")
        if len(labels) != int(found[1]):
            raise _Fault(f"{name!r} declares {found[1]} states, but lists {len(labels)}.")
        self.states[name] = States.declare(name, labels)

    def table(self, head: str, body: str) -> None:
        family = self.family(head)
        width = len(family.domains[-1])
        pieces = body[:-1].replace("(", ")").split(")")
        rows = _take_unlabelled_rows(pieces, family)
        labels, texts = pieces[1::2], pieces[2::2]
        if pieces[0].strip() or len(labels) != len(texts):
            raise _Fault(f"Expected rows such as `(a, b) 0.2, 0.8;` in {family.title}.")
        places: list[int] = []
        try:
            self.find_rows(labels, family, places)
        except Error as error:
            raise _Fault(str(error), _lines_before(len(places), pieces)) from None
        if len(set(places)) < len(places):
            again = next(i for i, row in enumerate(places) if places.index(row) < i)
            raise _Fault(
                f"This repeats {family.row_title(places[again])}.", _lines_before(again, pieces)
            )
        numbers = _numbers("".join(texts), len(texts), width)
        if numbers is None:
            bad = next((i for i, text in enumerate(texts) if _numbers(text, 1, width) is None), 0)
            message = f"A row of {family.title} needs {counted(width, 'number')} and a semicolon."
            raise _Fault(message, _lines_before(bad, pieces))
        if rows is None:
            if len(places) < family.size // width:
                absent = min(set(range(len(places) + 1)) - set(places))
                raise _Fault(f"There is no default, and {family.row_title(absent)} is missing.")
            rows = np.empty_like(numbers)
        rows[places] = numbers
        try:
            self.tables[family.name] = Table.checked(family, rows.reshape(family.shape))
        except BadRow as error:
            if error.row in places:
                raise _Fault(str(error), _lines_before(places.index(error.row), pieces)) from None
            entry = _KEYWORD.search(body)
            raise _Fault(str(error), body.count("\n", 0, entry.start() if entry else 0)) from None

    def family(self, head: str) -> Family:
        child, *parents = self.words(head.strip().removeprefix("(").removesuffix(")")) or [""]
        axes = names_in([*parents, child], "The variables of this block")
        for name in axes:
            if name not in self.states:
                raise unknown("variable", name, self.states)
        if child in self.tables:
            raise _Fault(f"{child!r} has a second probability block.")
        return Family(child, axes, tuple(map(self.states.__getitem__, axes)))

    def find_rows(self, labels: list[str], family: Family, places: list[int]) -> None:
        """Append each label's row. Big networks repeat their labels, so each is parsed once."""
        domains = family.domains[:-1]
        known = self._rows_by_label.setdefault(domains, {})
        if not known and not self.quoted and len(labels) * len(family.domains[-1]) == family.size:
            known |= zip(map(", ".join, product(*domains)), count())  # type: ignore[arg-type]
        for label in labels:
            if (row := known.get(label)) is None:
                row = known[label] = family.row_number(self.labels(label, len(family.domains) - 1))
            places.append(row)


def _lines_before(label: int, pieces: list[str]) -> int:
    return "".join(pieces[: 2 * label + 1]).count("\n")


def _numbers(text: str, rows: int, width: int) -> Floats | None:
    """The numbers, if the text is exactly `rows` runs of `width`, each ended by a semicolon."""
    try:
        numbers = np.array(text.replace(",", " ").replace(";", " nan ").split(), np.float64)
        numbers = numbers.reshape(rows, width + 1)
    except ValueError:
        return None
    return numbers[:, :-1] if np.isnan(numbers[:, -1]).all() else None


def _take_unlabelled_rows(pieces: list[str], family: Family) -> Floats | None:
    """Remove a `table` or `default` entry from a block's pieces, and give the rows that it sets."""
    between_labels = "".join(pieces[::2])
    if (
        "l" not in between_labels and "L" not in between_labels
    ):  # Both words have it; no number has.
        return None
    width, rows = len(family.domains[-1]), None
    for index in range(0, len(pieces), 2):
        for entry in _KEYWORD.finditer(pieces[index]):
            size = family.size if entry[1].lower() == "table" else width
            numbers = _numbers(entry[2] + ";", 1, size)
            if numbers is None or rows is not None:
                raise _Fault(f"Expected one `{entry[1]}` of {size:,} numbers in {family.title}.")
            rows = np.empty((family.size // width, width))
            rows[:] = numbers.reshape(width, -1).T  # In `table`, the child's state varies slowest.
            pieces[index] = pieces[index].replace(entry[0], "\n" * entry[0].count("\n"))
    return rows


def loads(text: str) -> BayesianNetwork:
    return _Reader(text).read()


def dumps(model: Model) -> Iterator[str]:
    """Each tied variable gets its own copy of the table, and every state becomes text."""
    if not isinstance(model, BayesianNetwork):
        raise FormatError(
            f"BIF holds only Bayesian networks, not a {type(model).__name__}. Save as .toml or "
            ".uai."
        )
    words = {name: _words(model.states(name), f"of {name!r}") for name in model.variables}
    names = dict(zip(model.variables, _words(model.variables, "of a variable"), strict=True))
    yield "network unknown {\n}\n"
    for name, states in words.items():
        yield f"variable {names[name]} {{\n"
        yield f"  type discrete [ {len(states)} ] {{ {', '.join(states)} }};\n}}\n"
    for name, states in words.items():
        parents = model.parents(name)
        given = f" | {', '.join(names[parent] for parent in parents)}" if parents else ""
        yield f"probability ( {names[name]}{given} ) {{\n"
        rows = model.cpd(name).values.reshape(-1, len(states)).tolist()
        for key, row in zip(product(*(words[parent] for parent in parents)), rows, strict=True):
            label = f"({', '.join(key)})" if parents else "table"
            yield f"  {label} {', '.join(map(repr, row))};\n"
        yield "}\n"


def _words(names: Sequence[State], whose: str) -> list[str]:
    """The names as BIF spells them, in quotes only where needed, since few tools read quotes."""
    texts = list(map(str, names))
    for text in texts:
        if re.search(r'["\n\r\0]', text):
            raise FormatError(
                f"BIF cannot hold the name {text!r} {whose}. Save as .toml, or rename it."
            )
    if len(set(texts)) < len(texts):
        raise FormatError(
            f"BIF cannot tell apart the states {listing(names)} {whose}. Save as .toml."
        )
    return [text if _PLAIN.fullmatch(text) else f'"{text}"' for text in texts]
