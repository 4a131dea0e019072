"""Message passing, sampling and search, beside their peers and on the UAI instances."""

import csv
import gzip
import math
import os
import shutil
import subprocess
import time

import numpy as np

import sepset as ss
from benchmarks.harness import DATA, SCRATCH, agree, bif, in_r, network, peer, show, timed
from examples import parity_codes
from sepset.inference.exact.planning import plan_for

_PGMAX = """
import sys, time, jax, numpy as np
from pgmax import fgraph, fgroup, infer, vgroup
field, start = np.load(sys.argv[1]), time.perf_counter()
side = len(field)
spins = vgroup.NDVarArray(num_states=2, shape=(side, side))
graph = fgraph.FactorGraph(variable_groups=spins)
pairs = [[spins[i, j], spins[i, j + 1]] for i in range(side) for j in range(side - 1)]
pairs += [[spins[i, j], spins[i + 1, j]] for i in range(side - 1) for j in range(side)]
graph.add_factors(fgroup.PairwiseFactorGroup(pairs, 0.25 * np.array([[1.0, -1], [-1, 1]])))
bp = infer.build_inferer(graph.bp_state, backend="bp")
arrays = bp.init(evidence_updates={spins: np.stack([-field, field], -1)})
built, times = time.perf_counter() - start, []
run = jax.jit(lambda a: bp.run(a, num_iters=200, damping=0.0, temperature=1.0))
for _ in range(6):
    start = time.perf_counter()
    found = jax.block_until_ready(run(arrays))
    times.append((time.perf_counter() - start) / 200)
print(built, np.median(times[1:]), infer.get_marginals(bp.get_beliefs(found))[spins][3, 4, 1])
"""
_EVIDENCE = {"BP": "LOW", "HRBP": "HIGH", "SAO2": "LOW"}


def propagation(side=100):
    """PGMax needs an old jax, so PGMAX_PYTHON names the Python of an environment of its own."""
    field = np.random.default_rng(0).normal(0, 0.5, (side, side))

    def run(iterations):
        method = ss.BeliefPropagation(schedule="synchronous", damping=0, tol=0, max_iter=iterations)
        return timed(
            lambda _: ss.marginals(ss.ising_grid((side, side), 0.25, field), method=method)
        )

    (built, _), (whole, found) = run(1), run(201)
    building, iterating = {}, {}
    if python := os.environ.get("PGMAX_PYTHON"):
        np.save(path := SCRATCH / "field.npy", field)
        printed = subprocess.run([python, "-c", _PGMAX, path], capture_output=True, check=True)
        building["PGMax"], iterating["PGMax"], theirs = map(float, printed.stdout.split())
        agree(found["r3c4"][1], theirs, 1e-5)
    else:
        print("  (PGMAX_PYTHON is not set)")
    show(f"{side} x {side} grid: model, one iteration and answer", built, **building)
    show("each further iteration", (whole - built) / 200, **iterating)


def gibbs(sweeps=10_000):
    """Times are for a thousand sweeps of one chain."""
    model, peers = network("alarm"), {}
    exact = ss.query(model, "LVFAILURE", _EVIDENCE).probabilities
    if gum := peer("pyagrum"):
        engine = gum.GibbsSampling(kept := gum.loadBN(str(bif("alarm"))))
        engine.setEvidence(_EVIDENCE)
        engine.setNbrDrawnVar(kept.size() - len(_EVIDENCE))
        engine.setDrawnAtRandom(False)
        engine.setEpsilon(1e-30), engine.setMinEpsilonRate(1e-30), engine.setMaxIter(2 * sweeps)
        seconds, _ = timed(lambda _: engine.makeInference(), 1, warm_up=False)
        peers["pyAgrum"] = 1000 * seconds / (engine.nbrIterations() + engine.burnIn())
        agree(engine.posterior("LVFAILURE").toarray(), exact, 0.1)
    for blocks in ("single", "auto"):
        method = ss.Gibbs(blocks=blocks, max_iter=sweeps)
        seconds, found = timed(
            lambda i, m=method: ss.marginals(model, _EVIDENCE, method=m, seed=i), 3
        )
        agree(found["LVFAILURE"].probabilities, exact, 0.01)
        show(f"alarm, blocks={blocks}", 1000 * seconds / (sweeps * method.chains), **peers)


def weighting(samples=100_000):
    model, method = network("alarm"), ss.LikelihoodWeighting(max_iter=samples)
    evidence = ", ".join(f"{name}='{state}'" for name, state in _EVIDENCE.items())
    call = f"cpquery(net, LVFAILURE == 'TRUE', list({evidence}), method='lw', n={samples})"
    theirs = in_r(f"net <- read.bif('{bif('alarm')}')", call, shown=True)
    ours, found = timed(lambda i: ss.query(model, "LVFAILURE", _EVIDENCE, method=method, seed=i))
    agree(
        found["TRUE"],
        theirs[1] if theirs else ss.query(model, "LVFAILURE", _EVIDENCE)["TRUE"],
        0.01,
    )
    peers = {"bnlearn": theirs[0]} if theirs else {}
    show(f"alarm, {samples:,} samples, one variable", ours, **peers)
    show(
        "all variables",
        timed(lambda i: ss.marginals(model, _EVIDENCE, method=method, seed=i))[0],
        **peers,
    )


def instance(path):
    model, evidence = ss.read(path), path.with_suffix(".evid")
    return model, ss.read_evidence(evidence, model) if evidence.exists() else {}


def proofs():
    """Neither time includes reading the file. Each run has a fresh model, and no plan."""
    toulbar2, ratios = peer("pytoulbar2"), []
    for name in (
        "pdb1aho",
        "Segmentation_12",
        "Promedas_70",
        "GeomSurf-7-gm256",
        "pdb1ajj",
        "ImageAlignment_12",
        "Segmentation_17",
    ):
        path, peers = DATA / f"uai/map/{name}.uai.gz", {}
        fresh = [instance(path) for _ in range(6)]
        ours, found = timed(
            lambda i, own=fresh: plan_for.cache_clear() or ss.most_likely(*own[i]), 5
        )
        if toulbar2:
            (plain := SCRATCH / path.stem).write_bytes(gzip.decompress(path.read_bytes()))
            if path.with_suffix(".evid").exists():
                shutil.copy(path.with_suffix(".evid"), SCRATCH)
            times = []
            for _ in range(3):
                (problem := toulbar2.CFN(vac=1, resolution=7)).Read(str(plain))
                seconds, (states, *_) = timed(lambda _, own=problem: own.Solve(), 1, warm_up=False)
                times.append(seconds)
            model = fresh[0][0]
            agree(
                ss.log_partition(model, dict(zip(model.variables, states, strict=True))),
                found.log_score,
                1e-4,
            )
            peers["toulbar2"] = np.median(times)
            ratios.append(peers["toulbar2"] / ours)
        show(name, ours, **peers)
    if ratios:
        print(f"  The geometric mean of the first four is {math.prod(ratios[:4]) ** 0.25:.1f}x")


def marginal_errors():
    """The mean over variables of the largest error, by the chooser and by each engine in 2 s."""
    engines = (ss.BeliefPropagation(), ss.Gibbs(), ss.ImportanceSampling(resample=True))
    for path in sorted(DATA.glob("uai/mar_pr/*.uai.gz")):
        (model, given), cells = instance(path), []
        published = ss.read_result(path.with_suffix(".MAR"), model)
        for method, limit in (("approximate", None), *((each, 2) for each in engines)):
            start = time.perf_counter()
            found = ss.marginals(model, given, method=method, time_limit=limit)
            seconds = f" in {time.perf_counter() - start:.1f} s" * (limit is None)
            errors = [
                np.abs(found[n].probabilities - list(row.values())).max()
                for n, row in published.items()
            ]
            marks = " exact" if found.exact else "" if found.converged else "*"
            cells.append(f"{np.mean(errors):.4f}{marks}{seconds}")
        print(
            f"  {path.name.split('.')[0]:<20}{''.join(f'{cell:<24}' for cell in cells)}", flush=True
        )


def best_states():
    """In log10, as the references are."""
    for row in csv.DictReader((DATA / "uai/index.tsv").read_text().splitlines(), delimiter="\t"):
        if row["folder"] in ("map", "mmap"):
            path = DATA / f"uai/{row['folder']}/{row['name']}.uai.gz"
            (model, given), query = instance(path), path.with_suffix(".query")
            over, start = (
                ss.read_query(query, model) if query.exists() else None,
                time.perf_counter(),
            )
            found = ss.most_likely(model, given, over, method="approximate")
            score, bound = (each / math.log(10) for each in (found.log_score, found.bound))
            seconds, reference = (
                time.perf_counter() - start,
                row["reference_log10"] or "marginal MAP",
            )
            print(
                f"  {row['name']:<20}{score:11.4f} <= {bound:11.4f} in {seconds:5.2f} s; "
                f"{reference}"
            )


def planar_log_z(across, down):
    """Of an Ising grid with no field: a determinant over its walks that never turn back."""
    from scipy import sparse
    from scipy.sparse.linalg import splu

    cells = np.arange(across.size + len(across)).reshape(len(across), -1)
    a, b = (np.append(x, y) for x, y in ((cells[:, :-1], cells[:-1]), (cells[:, 1:], cells[1:])))
    couplings, angle = np.append(across, down), np.repeat([0, np.pi / 2], [across.size, down.size])
    tail, head, angle = np.append(a, b), np.append(b, a), np.append(angle, angle + np.pi)
    ones, arcs = np.ones(len(tail)), np.arange(len(tail))
    walks = (
        sparse.csr_array((ones, (arcs, head))) @ sparse.csr_array((ones, (tail, arcs)))
    ).tocoo()
    first, second = (each[tail[walks.row] != head[walks.col]] for each in walks.coords)
    turn = (angle[second] - angle[first] + np.pi) % (2 * np.pi) - np.pi
    weights = np.tanh(np.tile(couplings, 2))[first] * np.exp(0.5j * turn)
    matrix = sparse.eye_array(len(tail)) - sparse.csc_array((weights, (first, second)), walks.shape)
    half = np.log(np.abs(splu(matrix.tocsc()).U.diagonal())).sum() / 2
    return cells.size * np.log(2) + np.log(np.cosh(couplings)).sum() + half


def wide_grids():
    """Couplings are uniform between two limits."""
    for side, low, high in (
        (40, -1, 1),
        (40, -3, 3),
        (50, 0.44, 0.44),
        (100, -0.5, 0.5),
        (100, -2, 2),
        (100, 0.6, 0.6),
        (300, 0.3, 0.3),
    ):
        random = np.random.default_rng(0)
        couplings = [random.uniform(low, high, (side - i, side - 1 + i)) for i in (0, 1)]
        found = ss.log_partition(ss.ising_grid((side, side), couplings), method="approximate")
        print(
            f"  {side}, {low} to {high}: {found:,.1f}, off by "
            f"{found - planar_log_z(*couplings):.3f}"
        )
        print(f"    {found.diagnostics}", flush=True)


def decoding(count=2048):
    """From received words to decoded ones, with at most 50 iterations."""
    ldpc = peer("ldpc")
    for path in sorted(DATA.glob("codes/*.alist")):
        checks, random = parity_codes.read_checks(path), np.random.default_rng(0)
        words = parity_codes.codewords(checks, count, random)
        for flips in (0.05, 0.075):
            heard, channel = parity_codes.send(words, "symmetric", flips, random)
            code, peers = parity_codes.code_network(checks, channel), {}
            ours, chances = timed(lambda _, c=code, h=heard: parity_codes.decode(c, h), 2)
            wrong = np.mean((chances > 0.5) != words)
            if ldpc:
                decode = ldpc.BpDecoder(
                    checks.astype(np.uint8),
                    error_rate=flips,
                    max_iter=50,
                    bp_method="product_sum",
                    input_vector_type="received_vector",
                ).decode
                peers["ldpc"], found = timed(
                    lambda _, d=decode, h=heard: [*map(d, h.astype(np.uint8))], 1, False
                )
                assert wrong < 1.2 * np.mean(found != words) + 1e-4
            show(f"{path.stem}, {flips} flipped, {wrong:.1e} left", ours, **peers)
