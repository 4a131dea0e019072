"""Data, timing and printing that every benchmark shares."""

import gzip
import importlib
import os
import shutil
import subprocess
import tempfile
import time
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

import sepset as ss

DATA = Path(os.environ.get("SEPSET_DATA", Path(__file__).parents[2] / "shared" / "data"))
_SCRATCH = tempfile.TemporaryDirectory()
SCRATCH = Path(_SCRATCH.name)


@cache
def bif(name):
    """The path of an unpacked copy, since some peers read no gzip."""
    path = SCRATCH / f"{name}.bif"
    path.write_bytes(gzip.decompress((DATA / "networks" / f"{name}.bif.gz").read_bytes()))
    return path


def network(name):
    return ss.read(bif(name))


def categoricals(model, rows, seed=0, blanks=0.0):
    """A sample as pandas categoricals, with object categories as pybnesian needs."""
    drawn, random = ss.sample(model, rows, seed=seed), np.random.default_rng(seed)
    columns = {}
    for name in model.variables:
        codes = drawn[name].to_physical().to_numpy().astype(np.int16)
        codes[random.random(rows) < blanks] = -1
        states = pd.Index(model.states(name), dtype=object)
        columns[name] = pd.Categorical.from_codes(codes, states)
    return pd.DataFrame(columns)


def peer(module):
    try:
        return importlib.import_module(module)
    except ImportError:
        print(f"  ({module} is not installed)")
        return None


def in_r(setup, call, shown=False):
    """The median seconds of a call in R, and if `shown` its value. None without R's bnlearn."""
    timing = f"median(replicate(7, system.time({call})[3]))"
    script = f"library(bnlearn); {setup}; cat({timing}{f', {call}' * shown})"
    command = ["Rscript", "-e", script]
    done = shutil.which("Rscript") and subprocess.run(command, capture_output=True)
    if not done or done.returncode:
        print("  (R's bnlearn is not installed)")
        return None
    return list(map(float, done.stdout.split()))


def timed(job, repeats=7, warm_up=True):
    """The median seconds of `job(i)` after one run to warm up, and the last result."""
    times = []
    for index in range(repeats + warm_up):
        start = time.perf_counter()
        result = job(index)
        times.append(time.perf_counter() - start)
    return float(np.median(times[warm_up:])), result


def agree(ours, theirs, tolerance):
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance)


def show(workload, ours, unit="ms", **peers):
    scale = {"s": 1, "ms": 1e3, "µs a row": 1e6}[unit]
    others = [f"{name} {t * scale:,.5g} ({t / ours:,.1f}x)" for name, t in peers.items()]
    print(f"  {workload:<52}{ours * scale:>9,.3g} {unit}   {'; '.join(others)}", flush=True)
