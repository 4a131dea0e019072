"""CPDs with many parents, which no peer holds without a table."""

import numpy as np

import sepset as ss
from benchmarks.harness import show, timed


def many_parents():
    for count in (1_000, 10_000):
        seconds, _ = timed(lambda _, n=count: ss.marginals(_noisy_or(n), {"effect": 1})["c0"], 3)
        show(f"noisy-OR of {count:,}: build, and every marginal", seconds)
    for usual, positive in ((10, 10), (10, 100), (10, 500), (50, 50)):
        _diagnose(usual, positive)
    model = _noisy_or(100)
    data = ss.sample(model, 20_000, seed=0)
    show(
        "fit a noisy-OR of 100 to 20,000 rows",
        timed(lambda _: ss.fit(model.without_cpds(), data), 1)[0],
    )


def _noisy_or(count):
    causes = [f"c{i}" for i in range(count)]
    cpds = dict.fromkeys(causes, (1 - 2 / count, 2 / count))
    cpds["effect"] = ss.NoisyOr(dict.fromkeys(causes, 0.6), 0.01)
    return ss.BayesianNetwork({"effect": causes}, dict.fromkeys(cpds, 2), cpds)


def _diagnose(usual, positive):
    """500 diseases and 4,000 findings, of which 12 are positive and the others negative."""
    random, cpds = np.random.default_rng(0), {f"d{i}": [0.99, 0.01] for i in range(500)}
    graph = {name: [] for name in cpds}
    for j in range(4_000):
        graph[f"f{j}"] = [f"d{i}" for i in random.permutation(500)[: positive if j < 12 else usual]]
        cpds[f"f{j}"] = ss.NoisyOr(
            {name: random.uniform(0.05, 0.8) for name in graph[f"f{j}"]}, 0.01
        )
    given = {f"f{j}": int(j < 12) for j in range(4_000)}
    building, model = timed(
        lambda _: ss.BayesianNetwork(graph, dict.fromkeys(cpds, 2), cpds), 1, False
    )
    first, _ = timed(lambda _: ss.marginals(model, given), 1, False)
    later, _ = timed(lambda i: ss.marginals(model, given | {f"f{12 + i}": {0, 1}}), 3, False)
    show(f"diagnosis, {usual} causes a finding, {positive} a positive one", first)
    show("  each later question", later)
    show("  building the model", building)
