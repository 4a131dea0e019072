"""Gaussian and conditional Gaussian networks, and Gaussian mixtures."""

import numpy as np
import pandas as pd

import sepset as ss
from benchmarks.harness import DATA, agree, peer, show, timed


def fitting():
    for name, rows in (
        ("ecoli70", 100_000),
        ("arth150", 100_000),
        ("magic-irri", 1_000_000),
        ("sangiovese", 100_000),
        ("sangiovese", 1_000_000),
        ("ecoli70", 10_000),
        ("ecoli70", 1_000),
        ("sangiovese", 2_000),
    ):
        _fit(name, rows)


def _fit(name, rows):
    truth = ss.read(DATA / "networks" / f"{name}.json")
    data = ss.sample(truth, rows, seed=0).to_pandas()
    for column in truth.declared_states:
        data[column] = (
            data[column]
            .cat.set_categories(pd.Index(truth.states(column), dtype=object))
            .cat.as_unordered()
        )
    graph = {v: truth.parents(v) for v in truth.variables}
    ours, fitted = timed(lambda _: ss.fit(ss.BayesianNetwork(graph), data))
    scoring, scores = timed(lambda _: ss.log_likelihood(fitted, data))
    peers = [{}, {}]
    if pybnesian := peer("pybnesian"):
        kind = pybnesian.CLGNetwork if truth.declared_states else pybnesian.GaussianNetwork

        def theirs(_):
            model = kind(list(truth.variables), list(truth.arcs))
            model.fit(data)
            return model

        peers[0]["pybnesian"], model = timed(theirs)
        peers[1]["pybnesian"], expected = timed(lambda _: model.logl(data))
        # It divides a variance by the degrees of freedom, and not by the rows.
        agree(scores.mean(), expected.mean(), 100 / rows)
    show(f"fit {name}, {rows:,} rows", ours, **peers[0])
    show("  and each row's likelihood", scoring, **peers[1])


def mixtures():
    for rows, width, count, form in (
        (100_000, 10, 8, "full"),
        (100_000, 10, 8, "diagonal"),
        (100_000, 10, 8, "tied"),
        (1_000_000, 2, 3, "full"),
        (20_000, 64, 10, "full"),
        (20_000, 200, 20, "diagonal"),
        (2_000, 4, 3, "full"),
    ):
        _mixture(rows, width, count, form)


def _mixture(rows, width, count, form, steps=20):
    random = np.random.default_rng(0)
    centres = random.normal(0, 4 / np.sqrt(width), (count, width))
    points = centres[random.integers(count, size=rows)] + random.normal(size=(rows, width))
    data = pd.DataFrame(points, columns=[f"x_{i}" for i in range(width)])
    weights, means = np.full(count, 1 / count), centres + random.normal(0, 0.3, centres.shape)
    spread = np.ones(width) if form == "diagonal" else np.eye(width)
    leaf = ss.MultivariateGaussian(width, means, spread, form=form)
    model = ss.BayesianNetwork("k -> x", {"k": count}, {"k": weights, "x": leaf})
    ours, fitted = timed(lambda _: ss.fit(model, data, prior=0, tol=0, max_iter=steps), 5)
    peers = {}
    if mixture := peer("sklearn.mixture"):
        theirs = mixture.GaussianMixture(
            count,
            covariance_type=form[:4],
            tol=0,
            reg_covar=0,
            max_iter=steps,
            init_params="random_from_data",
            weights_init=weights,
            means_init=means,
            precisions_init=spread if form == "tied" else np.array([spread] * count),
        )
        peers["scikit-learn"] = timed(lambda _: theirs.fit(points), 3)[0] / steps
        agree(fitted.report.log_likelihood / rows, theirs.score(points), 1e-9)
    show(f"{rows:,} x {width}, {count} {form}: an iteration", ours / steps, **peers)


def conditioning():
    """Beside the dense computation in numpy, which needs the whole covariance."""
    for count, reach in ((2_000, 2_000), (5_000, 5_000), (5_000, 30), (50_000, 30)):
        random = np.random.default_rng(0)
        parents = [
            np.unique(random.integers(max(0, i - reach), i, 2)) if i else [] for i in range(count)
        ]
        slopes = [{f"x{j}": random.uniform(-0.7, 0.7) for j in own} for own in parents]
        cpds = {f"x{i}": ss.Gaussian(0, 1, own) for i, own in enumerate(slopes)}
        model = ss.BayesianNetwork({f"x{i}": list(own) for i, own in enumerate(slopes)}, cpds=cpds)
        seen = random.random(count) < 0.2
        given = {f"x{i}": 1.0 for i in np.flatnonzero(seen)}
        ours, found = timed(
            lambda _, m=model, g=given: {v: a.variance for v, a in ss.marginals(m, g).items()}, 3
        )
        peers = {}
        if count <= 5_000:
            links = np.eye(count)
            for i, own in enumerate(parents):
                links[i, own] = [-each for each in slopes[i].values()]
            kept = links[:, ~seen]
            peers["dense"], variances = timed(
                lambda _, a=kept: np.linalg.inv(a.T @ a).diagonal(), 1
            )
            agree([found[f"x{i}"] for i in np.flatnonzero(~seen)], variances, 1e-8)
        show(f"{count:,} Gaussians, parents among the last {reach:,}", ours, **peers)
