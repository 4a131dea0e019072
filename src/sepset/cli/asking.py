"""`sepset query` and `sepset most-likely`: questions about one evidence set."""

import math
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from sepset import questions
from sepset.cli import arguments, console, methods
from sepset.cli.arguments import (
    Do,
    Encoding,
    EvidenceFile,
    Given,
    Header,
    Json,
    MemoryGb,
    Missing,
    ModelFile,
    Order,
    Seconds,
)
from sepset.core import files
from sepset.core.compiler import interpreted
from sepset.core.errors import FormatError, ModelError, TooLarge
from sepset.core.numeric import NumericDistribution
from sepset.core.results import Distribution
from sepset.data import tables
from sepset.formats.uai_evidence import read_query
from sepset.formats.uai_results import write_result
from sepset.inference import assignments
from sepset.inference.evidence import Marginal
from sepset.inference.exact.planning import plan_for
from sepset.inference.methods import Exact
from sepset.models.base import Model
from sepset.models.network import BayesianNetwork
from sepset.views import documents, text

_BRIEFLY = Exact(seconds=5)
"""For ln Z beside an answer that may have been far cheaper to find than that is."""


def query(
    model: ModelFile,
    targets: Annotated[
        list[str] | None,
        Argument(metavar="VARIABLE", help="What to ask about. By default, every variable."),
    ] = None,
    given: Given = None,
    evidence: EvidenceFile = None,
    do: Do = None,
    joint: Annotated[
        bool, Option("--joint", help="One joint distribution, instead of one for each variable.")
    ] = False,
    interval: Annotated[
        float | None, Option(metavar="LEVEL", help="Add credible intervals, at 0.9 for example.")
    ] = None,
    quantile: Annotated[
        list[float] | None,
        Option(metavar="LEVEL", help="For a number, this quantile instead of 0.05, 0.5 and 0.95."),
    ] = None,
    at: Annotated[
        list[float] | None, Option(metavar="X", help="For a number, its density and its cdf here.")
    ] = None,
    data: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="For --interval: the rows of the fit, if they had blanks or hidden variables.",
        ),
    ] = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="Write a UAI result instead: .MAR or .PR."),
    ] = None,
    as_json: Json = False,
    header: Header = None,
    missing: Missing = None,
    encoding: Encoding = None,
    order: Order = None,
    memory_gb: MemoryGb = None,
    seconds: Seconds = None,
    method: methods.Summing = "exact",
    time_limit: methods.TimeLimit = None,
    max_iter: methods.MaxIter = None,
    seed: methods.Seed = 0,
) -> None:
    """Give the distributions of variables, under evidence.

    Example: sepset query survey.toml satisfied --given 'income=<20k'
    """
    _check_result(output, (".mar", ".pr"), model, evidence)
    with console.showing_progress():
        network = arguments.read_model(model)
        names = list(dict.fromkeys(arguments.variables(network, targets)))
        if joint and len(names) < 2:
            raise ModelError("--joint needs two or more variables.")
        if output and network.layout.columns:
            raise ModelError(
                "A UAI result holds only states, and this model has numbers. Use --json."
            )
        if output and (names or interval):
            raise ModelError(
                "A result file is about every variable: name none, and drop --interval."
            )
        asked = arguments.question(network, given, evidence, do)
        exact = arguments.method(network, order, memory_gb, seconds)
        asked["method"] = methods.chosen(method, exact, time_limit, max_iter, seed)
        frame = data and tables.open_table(
            data, missing=missing, encoding=encoding, header=header, variables=network.column_names
        )
        spread: dict[str, Any] = {"interval": interval, "data": frame}
        with interpreted(interval is None and not joint and _is_plain(network, method)):
            if output:
                verb = (
                    questions.log_partition
                    if files.extension(output) == ".pr"
                    else questions.marginals
                )
                _save(verb(network, **asked), output, network, as_json)
                return
            if joint or (names and (method == "exact" or len(names) == 1)):
                groups = [names] if joint else names
                answers = [questions.query(network, each, **asked, **spread) for each in groups]
            else:  # One run keeps to one time limit.
                every = questions.marginals(network, **asked, **spread)
                answers = [
                    every[name] if name in every else questions.query(network, name, **asked)
                    for name in names or every
                ]
            if (quantile or at) and all(isinstance(each, Distribution) for each in answers):
                raise ModelError(
                    "--quantile and --at are for numbers, and these variables have states."
                )
            if as_json:
                each = (
                    [
                        answers[0][name]
                        if isinstance(answers[0], NumericDistribution)
                        else answers[0].marginal(name)
                        for name in answers[0].variables
                    ]
                    if joint
                    else answers
                )
                document = documents.marginals(each, quantile or (), at or ())
                document |= {"joint": documents.joint(answers[0])} if joint else {}
                total = "log_evidence" if isinstance(network, BayesianNetwork) else "log_partition"
                usual = Exact() if method == "exact" else _BRIEFLY
                document[total] = _total(network, asked, usual) if document["exact"] else None
    if as_json:
        console.show_json(document)
    else:
        print(
            text.answers(answers, interval, quantile or (), at or (), unicode=console.has_unicode())
        )


def most_likely(
    model: ModelFile,
    over: Annotated[
        list[str] | None,
        Argument(metavar="VARIABLE", help="Choose only these, and sum the others out."),
    ] = None,
    given: Given = None,
    evidence: EvidenceFile = None,
    do: Do = None,
    k: Annotated[int, Option("-k", "--best", metavar="N", help="How many answers to give.")] = 1,
    by_state: Annotated[
        bool, Option("--max-marginals", help="For each state, the best ln score that has it.")
    ] = False,
    query_file: Annotated[
        Path | None, Option("--query", metavar="FILE", help="The variables, in a UAI query file.")
    ] = None,
    output: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            metavar="FILE",
            help="Write a UAI result instead: .MAP, .MPE or .MMAP.",
        ),
    ] = None,
    as_json: Json = False,
    order: Order = None,
    memory_gb: MemoryGb = None,
    seconds: Seconds = None,
    method: methods.Maximising = "exact",
    time_limit: methods.TimeLimit = None,
    max_iter: methods.MaxIter = None,
    seed: methods.Seed = 0,
) -> None:
    """Give the most probable joint state, or the few best, under evidence.

    Example: sepset most-likely alarm.bif --given BP=LOW -k 3
    """
    partial = bool(over or query_file)
    _check_result(output, (".mmap",) if partial else (".map", ".mpe"), model, evidence, query_file)
    if by_state and (partial or output or k != 1):
        raise ModelError("--max-marginals is about every variable, and takes no -k and no -o.")
    if method != "exact" and (by_state or k != 1):
        raise ModelError("-k and --max-marginals need --method exact.")
    if output and k != 1:
        raise ModelError("A result file holds one answer. Use --json for several.")
    with console.showing_progress():
        network = arguments.read_model(model)
        names = [
            *arguments.variables(network, over),
            *(read_query(query_file, network) if query_file else ()),
        ]
        asked = arguments.question(network, given, evidence, do)
        exact = arguments.method(network, order, memory_gb, seconds)
        asked["method"] = methods.chosen(method, exact, time_limit, max_iter, seed)
        if by_state:
            with interpreted(is_small(network)):
                scores = assignments.max_marginals(network, **asked)
            if as_json:
                console.show_json(documents.max_marginals(scores))
            else:
                print(text.max_marginals(scores))
            return
        chosen = names if partial else None
        with interpreted(k <= 20 and not partial and _is_plain(network, method)):
            best = (
                [questions.most_likely(network, over=chosen, **asked)]
                if k == 1
                else assignments.k_best(network, k, over=chosen, **asked)
            )
            total = None if output or not best[0].exact else _total(network, asked, _BRIEFLY)
    chances = [None if total is None else min(math.exp(a.log_score - total), 1) for a in best]
    if output:
        _save(best[0], output, network, as_json)
    elif as_json:
        console.show_json(documents.assignments(best, chances))
    else:
        print(text.assignments(best, chances))


def _is_plain(model: Model, method: str) -> bool:
    """Whether the answer will be exact, and needs no compiling."""
    exact = method == "exact" or (method == "approximate" and not model.layout.nodes)
    return exact and is_small(model)


def is_small(model: Model) -> bool:
    """Whether plain Python would answer before numba had loaded."""
    layout, graph = model.layout, model.layout.graph
    members = {variable for node in layout.nodes for variable in node.states}
    options = math.prod(graph.cards[variable] for variable in members)
    if layout.nodes and options * (len(layout.columns) + 5) ** 2 > 15_000:
        return False
    if graph.variable_count > 150 or len(graph.arrays.variable) > 600:
        return False
    with interpreted():
        return plan_for(graph).order.entries < 80_000


def _total(model: Model, asked: dict[str, Any], usual: Exact) -> float | None:
    """ln Z, which needs parts of the model that an answer may have done without."""
    if any(isinstance(value, Marginal) for value in asked["given"].values()):
        return None
    method = asked["method"] if isinstance(asked["method"], Exact) else usual
    try:
        return float(questions.log_partition(model, asked["given"], do=asked["do"], method=method))
    except TooLarge:
        return None


def _check_result(output: Path | None, kinds: tuple[str, ...], *inputs: Path | None) -> None:
    console.check_output(output, *inputs)
    if output and files.extension(output) not in kinds:
        raise FormatError(
            f"End the name of this result file with {' or '.join(map(str.upper, kinds))}."
        )


def _save(answer: Any, output: Path, model: Model, as_json: bool) -> None:
    write_result(answer, output, model)
    for line in answer.with_caveat(f"Wrote {output}.").split("\n"):
        console.note(line)
    if as_json:
        console.show_json({"output": str(output)} | documents.trust([answer]))
