"""`sepset information`: entropy, mutual information and KL divergence."""

import math
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sepset.cli import arguments, console
from sepset.cli.arguments import Do, EvidenceFile, Given, Json, ModelFile
from sepset.core.errors import ModelError
from sepset.inference.information import entropy, kl_divergence, mutual_information


def information(
    model: ModelFile,
    a: Annotated[
        str | None, Argument(metavar="VAR,...", help="Their entropy. By default, the model's.")
    ] = None,
    b: Annotated[
        str | None, Argument(metavar="VAR,...", help="Their mutual information with the first.")
    ] = None,
    knowing: Annotated[
        list[str] | None, Option(metavar="VAR", help="Condition on it, averaged over its states.")
    ] = None,
    against: Annotated[
        Path | None, Option(metavar="FILE", help="Another model: give KL(MODEL || FILE) instead.")
    ] = None,
    given: Given = None,
    evidence: EvidenceFile = None,
    do: Do = None,
    as_json: Json = False,
) -> None:
    """Give an entropy, a mutual information or a KL divergence, in nats.

    Example: sepset information alarm.bif HR CO --knowing STROKEVOLUME
    """
    if against and any((a, knowing, given, evidence, do)):
        raise ModelError("--against compares two whole models: give no variables and no evidence.")
    with console.showing_progress():
        network = arguments.read_model(model)
        first, second = (arguments.variables(network, [each or ""]) for each in (a, b))
        asked = arguments.question(network, given, evidence, do)
        asked["knowing"] = arguments.variables(network, knowing)
        if against:
            name, nats = "kl_divergence", kl_divergence(network, arguments.read_model(against))
        elif b is None:
            name, nats = "entropy", entropy(network, None if a is None else first, **asked)
        else:
            name, nats = "mutual_information", mutual_information(network, first, second, **asked)
    if as_json:
        console.show_json({name: nats if math.isfinite(nats) else "inf", "exact": nats.exact})
    else:
        print(f"{nats:.10g}")
