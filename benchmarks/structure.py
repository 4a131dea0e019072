"""Structure learning: time and wrong arcs beside the peers, and the choice of the default score."""

from contextlib import suppress

import numpy as np
import pandas as pd
import polars as pl

import sepset as ss
from benchmarks.harness import DATA, SCRATCH, agree, categoricals, in_r, network, peer, show, timed

B = ss.BayesianNetwork
NETWORKS = ("child", "insurance", "alarm", "water", "hailfinder", "hepar2", "win95pts", "barley")
WORKLOADS = [
    *((name, 20_000) for name in NETWORKS),
    ("alarm", 1000),
    ("alarm", 200_000),
    ("mildew", 20_000),
    ("andes", 20_000),
]


def problem(name, rows, seed):
    """The true structure and a sample, under shuffled names, which we go by, and columns."""
    model, random = network(name), np.random.default_rng(seed)
    names = {v: f"n{i}" for v, i in zip(model.variables, random.permutation(9999), strict=False)}
    frame = categoricals(model, rows, seed).rename(columns=names)
    truth = B({names[v]: [names[p] for p in model.parents(v)] for v in names})
    return truth, frame[random.permutation(frame.columns)]


def with_arcs(variables, arcs):
    return B({v: [parent for parent, child in arcs if child == v] for v in variables})


def peers_climbing():
    """By name, a function from a pandas frame to the job of a peer's search under BIC."""
    jobs = {}
    if pbn := peer("pybnesian"):
        kind = {"bn_type": pbn.DiscreteBNType(), "score": "bic", "operators": ["arcs"]}
        jobs["pybnesian"] = lambda frame: lambda _: pbn.hc(frame, **kind).arcs()
    if gum := peer("pyagrum"):

        def by_agrum(frame, search):
            table = pl.from_pandas(frame.astype(str))

            def job(_):
                learner = gum.BNLearner(table)
                learner.useScoreBIC()
                learner.useNoPrior()
                getattr(learner, search)()
                name = learner.nameFromId
                return [(name(parent), name(child)) for parent, child in learner.learnDAG().arcs()]

            return job

        jobs["pyAgrum"] = lambda frame: by_agrum(frame, "useGreedyHillClimbing")
        jobs["extended"] = lambda frame: by_agrum(frame, "useExtendedGreedyHillClimbing")
    return jobs


def searching(workloads=WORKLOADS, seeds=3):
    """Means over the seeds. Ours include reading the frame and fitting the tables."""
    peers = peers_climbing()
    ours = {"climb": ("hill-climb", "bic"), "orders": ("orders", "bic"), "default": ()}
    for name, rows in workloads:
        found = {}
        for seed in range(seeds):
            truth, frame = problem(name, rows, seed)
            true_score = ss.score(truth, frame)
            jobs = {k: lambda _, o=o, f=frame: ss.learn(f, *o).arcs for k, o in ours.items()}
            for label, job in (jobs | {k: make(frame) for k, make in peers.items()}).items():
                seconds, arcs = timed(job, 3 if label in ours else 1, label in ours)
                learned = with_arcs(truth.variables, arcs)
                figures = (
                    seconds,
                    ss.score(learned, frame) - true_score,
                    ss.compare(learned, truth).shd,
                )
                found.setdefault(label, []).append(figures)
        means = {label: np.mean(each, axis=0) for label, each in found.items()}
        for label in ("climb", "default"):
            show(
                f"{name}, {rows:,} rows: {label}",
                means[label][0],
                **{p: means[p][0] for p in peers},
            )
        print(
            "    BIC over the truth's / SHD:",
            *(f"{k} {m[1]:,.0f} / {m[2]:.1f};" for k, m in means.items()),
        )


def by_bnlearn(frame, call):
    """The median seconds of a call in R, if R has bnlearn."""
    frame.to_csv(path := SCRATCH / "rows.csv", index=False)
    reading = f"d <- read.csv('{path}', colClasses='factor', na.strings='')"
    found = in_r(f"{reading}; d <- d[sapply(d, nlevels) > 1]", call)
    return {"bnlearn": found[0]} if found else {}


def trees_and_pc():
    pbn = peer("pybnesian")
    for name in ("alarm", "insurance", "barley", "andes"):
        truth, frame = problem(name, 20_000, 0)
        seconds, _ = timed(lambda _, f=frame: ss.learn(f, "tree"), 15)
        show(f"Chow-Liu: {name}, 20,000 rows", seconds, **by_bnlearn(frame, "chow.liu(d)"))
        seconds, found = timed(lambda _, f=frame: ss.learn(f, "pc"), 3)
        others, wrong = {}, f"ours {ss.compare(found, truth).shd}"
        if pbn:
            others["pybnesian"], pattern = timed(
                lambda _, f=frame: pbn.PC().estimate(pbn.ChiSquare(f), alpha=0.01), 1, False
            )
            with suppress(ss.ModelError):  # Its pattern may have a cycle.
                graph = ss.Graph(truth.variables, arcs=pattern.arcs(), edges=pattern.edges())
                wrong += f"; pybnesian {ss.compare(graph, truth).shd}"
        show(f"PC: {name}, 20,000 rows", seconds, **others)
        print(f"    SHD: {wrong}")


def large():
    for name in ("pigs", "link", "munin", "diabetes"):
        truth, frame = problem(name, 10_000, 0)
        for method in ("hill-climb", "orders"):
            seconds, found = timed(lambda _, f=frame, m=method: ss.learn(f, m), 1, False)
            title = f"{name} ({len(truth.variables):,}), 10,000 rows: {method}"
            show(f"{title}, SHD {ss.compare(found, truth).shd}", seconds, "s")
    for name, rows in (("child", 5000), ("child", 50_000)):
        frame = problem(name, rows, 0)[1]
        seconds, found = timed(lambda _, f=frame: ss.learn(f, "exact"), 1, False)
        agree(found.report.structure.value, ss.learn(frame).report.structure.value, 1e-6)
        show(f"exact search: {name} (20), {rows:,} rows", seconds, "s")


def scores(options=None):
    """For each score, SHD + 2 and the held-out loss, as geometric means of ratios to the best's."""
    options = options or {
        "auto": {},
        **{name: {"score": name} for name in ("bic", "aic", "bdeu", "k2")},
        "BDe(4)": {"score": ss.BDe(4)},
    }
    for rows in (200, 2000, 20_000):
        found = []
        for name in (*NETWORKS, "asia", "sachs", "andes"):
            truth, frame = problem(name, rows + 5000, 0)
            train, test = frame[:rows], frame[rows:]
            least = ss.log_likelihood(
                network(name), categoricals(network(name), rows + 5000)[rows:]
            ).mean()
            models = [ss.learn(train, **each) for each in options.values()]
            found.append(
                [
                    (ss.compare(m, truth).shd + 2, least - ss.log_likelihood(m, test).mean())
                    for m in models
                ]
            )
        ratios = np.exp(np.log(found / np.min(found, axis=1, keepdims=True)).mean(axis=0))
        print(
            f"  {rows:>6,} rows:",
            *(f"{k} {a:.2f} / {b:.2f};" for k, (a, b) in zip(options, ratios, strict=True)),
        )


def real_tables():
    peers = peers_climbing()
    for name in ("nltcs", "plants", "bnetflix", "jester"):
        train, test = (
            pd.read_csv(DATA / f"tables/density/{name}.{part}.data.gz", header=None)
            .add_prefix("v")
            .astype(str)
            .astype(pd.CategoricalDtype(pd.Index(["0", "1"], dtype=object)))
            for part in ("train", "test")
        )
        seconds, default = timed(lambda _, f=train: ss.learn(f), 1, False)
        models = {"default": default, "tree": ss.learn(train, "tree")}
        models |= {
            k: ss.fit(with_arcs(train.columns, make(train)(0)), train) for k, make in peers.items()
        }
        held_out = (f"{k} {ss.log_likelihood(m, test).mean():.3f};" for k, m in models.items())
        print(f"  {name}, in {seconds:.1f} s:", *held_out)
    truth, rows = network("sachs"), ss.read_table(DATA / "tables/sachs/interventional.txt")
    set_in = pl.col("INT").replace_strict(dict(enumerate([None, *rows.columns[:-1]])))
    for title, found in (
        ("with its interventions", ss.learn(rows.with_columns(set_in), interventions="INT")),
        ("without", ss.learn(rows, ignore="INT")),
    ):
        links = ss.compare(found, truth, equivalence=False)
        right = len(found.arcs) - len(links.extra)
        print(
            f"  Sachs, {title}: {right} of {len(truth.arcs)} links, {len(links.misdirected)} "
            f"reversed, and {len(links.extra)} more"
        )
