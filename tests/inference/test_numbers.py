"""Questions about models with numbers."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

import sepset as ss
from sepset.inference.hybrid import system, terms
from tests import dense
from tests.oracle import close, random_rows, shared

B, G = ss.BayesianNetwork, ss.Gaussian


def evidence(model, seed):
    rng = np.random.default_rng(seed)
    [row] = ss.sample(model, 1, seed=seed).to_dicts()
    kinds = dict(
        zip(row, rng.choice(["given", "do", "", ""], len(row), p=[0.3, 0.1, 0.3, 0.3]), strict=True)
    )
    return ({v: row[v] for v in row if kinds[v] == kind} for kind in ("given", "do"))


@pytest.mark.parametrize("seed", range(40))
def test_one_evidence_set_agrees_with_the_dense_joint(seed, monkeypatch):
    monkeypatch.setattr(system, "_FEW_UNKNOWNS", 100 * (seed % 2))
    model = dense.random_hybrid(seed, states=seed % 4, numbers=7)
    given, do = evidence(model, seed)
    log_z, parts = dense.posterior(model, given, do)
    close(ss.log_evidence(model, given, do=do), log_z, 1e-8)
    answers = ss.marginals(model, given, do)
    assert list(answers) == list(model.variables)
    for name, answer in answers.items():
        for each in (answer, ss.query(model, name, given, do)):
            if model.domain(name):
                close(each, dense.chances(model, parts, name))
            else:
                close(
                    [each.mean, each.variance],
                    np.ravel(
                        [*dense.moments(parts, [name])[0], dense.moments(parts, [name])[1].item()]
                    ),
                    1e-7,
                )
    together = ss.query(model, ["x4", "x0", "x6"], given, do)
    mean, covariance = dense.moments(parts, ["x4", "x0", "x6"])
    close(together.mean, mean, 1e-8)
    close(together.covariance, covariance, 1e-7)
    if model.declared_states:
        best = max(parts, key=lambda part: part[1])
        found = ss.most_likely(model, given, do=do)
        assert dict(found) == best[0]
        close(found.log_score, log_z + np.log(best[1]), 1e-8)


@pytest.mark.parametrize("seed", range(12))
def test_rows_agree_with_the_dense_joint(seed, engine, monkeypatch):
    monkeypatch.setattr(terms, "_WORTH_A_GROUP", 30_000 * (seed % 2))
    monkeypatch.setattr(terms, "_FEW_OPTIONS", 2)
    model = dense.random_hybrid(seed)
    rows = random_rows(model, seed, 40, hidden=["d1"] * (seed % 3 == 0))
    close(ss.log_likelihood(model, rows), [dense.posterior(model, row)[0] for row in rows], 1e-8)
    predicted, filled = (
        ss.predict(model, rows, ["x2", "d0"]).to_dicts(),
        ss.impute(model, rows).to_dicts(),
    )
    decoded = ss.decode(model, rows).to_dicts()
    for row, found, whole, best in zip(rows, predicted, filled, decoded, strict=True):
        parts = dense.posterior(model, row | {"x2": None, "d0": None})[1]
        mean, variance = dense.moments(parts, ["x2"])
        close([found["x2"], found["x2 sd"] ** 2], [mean.item(), variance.item()], 1e-7)
        close([found[f"d0={s}"] for s in model.states("d0")], dense.chances(model, parts, "d0"))
        parts = dense.posterior(model, row)[1]
        close(
            [whole[f"x{i}"] for i in range(5)],
            dense.moments(parts, [f"x{i}" for i in range(5)])[0],
            1e-7,
        )
        assert best.items() >= max(parts, key=lambda part: part[1])[0].items()


@pytest.mark.parametrize("seed", range(8))
def test_samples_follow_the_posterior(seed):
    model = dense.random_hybrid(seed)
    given, do = evidence(model, seed) if seed % 4 else ({}, {})
    drawn, parts = ss.sample(model, 40_000, given, do, seed=1), dense.posterior(model, given, do)[1]
    names = [f"x{i}" for i in range(5)]
    mean, covariance = dense.moments(parts, names)
    scale = np.sqrt(np.abs(covariance.diagonal())) + 1e-5
    close((drawn[names].to_numpy().mean(axis=0) - mean) / scale, 0, 0.03)
    close((np.cov(drawn[names].to_numpy().T) - covariance) / np.outer(scale, scale), 0, 0.1)
    close((drawn["d0"] == 0).mean(), dense.chances(model, parts, "d0")[0], 0.015)


def test_a_mixture_gives_densities_and_quantiles():
    model = B("k -> x", {"k": 2}, {"k": [0.3, 0.7], "x": G({0: -2, 1: 3}, sd={0: 0.5, 1: 2})})
    answer, points = ss.query(model, "x"), np.array([-2.2, 0, 9])
    assert answer.components == ((0.7, 3, 4), (0.3, -2, 0.25))
    for ours, theirs in ((answer.density, stats.norm.pdf), (answer.cdf, stats.norm.cdf)):
        close(ours(points), 0.3 * theirs(points, -2, 0.5) + 0.7 * theirs(points, 3, 2))
    close(answer.cdf(answer.quantile([1e-6, 0.3, 0.99])), [1e-6, 0.3, 0.99], 1e-12)
    close(answer.log_density(1000), np.log(0.7) + stats.norm.logpdf(1000, 3, 2), 1e-6)


def test_far_evidence_does_not_underflow(engine):
    cpds = {"k": [0.5, 0.5], "a": G({0: 0, 1: 100}, 1), "b": G({0: 0, 1: 100}, 1), "j": np.eye(2)}
    model = B("k -> a, j; j -> b", {"k": 2, "j": 2}, cpds)
    given = {"a": 0.0, "b": 100.01}
    expected = 1 / (1 + np.exp(-1))
    close(ss.query(model, "k", given)[1], expected)
    close(ss.predict(model, [given] * 3, "k")["k=1"], expected)
    close(ss.log_likelihood(model, [given]), ss.log_evidence(model, given))


def test_a_point_mass_outweighs_any_density(engine):
    cpds = {
        "stay": [0.9, 0.1],
        "seen": np.eye(2),
        "days": G({0: 0, 1: 1}, {0: 0, 1: 1}),
        "cost": G(10, 4, {"days": 3}),
    }
    model = B("stay -> seen, days; days -> cost", {"stay": 2, "seen": 2}, cpds)
    cases = [
        ({"days": 0}, 0, np.log(0.9)),
        ({"days": 0.5}, 1, np.log(0.1) + stats.norm.logpdf(0.5, 1)),
        ({"days": 0, "seen": 1}, 1, np.log(0.1) + stats.norm.logpdf(0, 1)),
    ]
    for given, state, log_z in cases:
        assert ss.query(model, "stay", given)[state] == 1
        close(ss.log_evidence(model, given), log_z)
    close(ss.log_likelihood(model, [given for given, _, _ in cases]), [each[2] for each in cases])
    with pytest.raises(ss.ImpossibleEvidence, match=r"stay=0, days=0\.5"):
        ss.query(model, "cost", {"stay": 0, "days": 0.5})
    days = ss.query(model, "days")
    assert days.quantile(0.5) == 0
    assert days.density(0) == np.inf


def test_exact_constraints_and_tiny_variances():
    cpds = {
        "a": G(1e9, 1),
        "b": G(0, 4),
        "sum": G(0, 0, {"a": 1, "b": 1}),
        "twice": G(0, 0, {"sum": 2}),
    }
    model = B("a, b -> sum -> twice", cpds=cpds)
    for given in ({"twice": 2e9 + 10}, {"twice": 2e9 + 10, "sum": 1e9 + 5}):
        answer = ss.query(model, ["a", "b"], given)
        close(answer.mean, [1e9 + 1, 4], 1e-6)
        close(answer.covariance, [[0.8, -0.8], [-0.8, 0.8]])
    with pytest.raises(ss.ImpossibleEvidence):
        ss.query(model, "a", {"twice": 3, "sum": 1})
    close(ss.query(model.with_cpd("sum", G(0, 1e-30, {"a": 1, "b": 1})), "sum").variance, 5)


def test_a_long_chain_matches_the_kalman_recursion():
    count, graph = 3000, {"x0": []}
    graph |= {f"x{i}": [f"x{i - 1}"] for i in range(1, count)} | {
        f"y{i}": [f"x{i}"] for i in range(count)
    }
    ties = {"move": [f"x{i}" for i in range(1, count)], "see": [f"y{i}" for i in range(count)]}
    model = B(
        graph,
        cpds={"x0": G(0, 1), "move": G(0, 0.1, {"x0": 0.9}), "see": G(0, 2, {"x0": 1})},
        tie=ties,
    )
    readings, mean, variance, log_z = np.random.default_rng(0).normal(size=count), 0, 1, 0
    for i, reading in enumerate(readings):
        mean, variance = (0.9 * mean, 0.81 * variance + 0.1) if i else (mean, variance)
        log_z -= ((reading - mean) ** 2 / (variance + 2) + np.log(2 * np.pi * (variance + 2))) / 2
        mean, variance = (
            mean + variance / (variance + 2) * (reading - mean),
            2 * variance / (variance + 2),
        )
    given = dict(zip(ties["see"], readings, strict=True))
    last = ss.marginals(model, given)[f"x{count - 1}"]
    close([last.mean, last.variance, ss.log_evidence(model, given)], [mean, variance, log_z], 1e-7)


@pytest.mark.parametrize("form", ["full", "diagonal"])
def test_a_multivariate_leaf(form, engine):
    rng = np.random.default_rng(1)
    spreads = (
        rng.uniform(1, 2, (2, 3)) if form == "diagonal" else stats.wishart.rvs(4, np.eye(3), 2, 1)
    )
    leaf = ss.MultivariateGaussian(
        ["{}.a", "{}.b", "{}.c"], rng.normal(size=(2, 3)), spreads, form=form
    )
    model = B("k -> p, q", {"k": 2}, {"k": [0.4, 0.6], "both": leaf}, tie={"both": ["p", "q"]})
    rows = [
        {c: None if rng.random() < 0.2 else x for c, x in row.items() if c != "k"}
        for row in ss.sample(model, 50, seed=0).to_dicts()
    ]
    close(ss.log_likelihood(model, rows), [dense.posterior(model, row)[0] for row in rows], 1e-8)
    parts = dense.posterior(model, {"p.a": 1, "p.b": 2, "p.c": 3, "q.b": 0})[1]
    answer = ss.marginals(model, {"p": [1, 2, 3], "q.b": 0})["q"]
    close(answer.covariance, dense.moments(parts, answer.variables)[1])
    close(
        ss.query(model, "p", {"k": 1}).log_density([1, 2, 3]),
        stats.multivariate_normal.logpdf([1, 2, 3], leaf.mean[1], spreads[1]),
    )
    assert ss.predict(model, rows, "q").columns[:2] == ["q.a", "q.a sd"]


def test_poisson_and_mixture_leaves(engine):
    mixture = ss.Mixture([G({0: 0, 1: 1}, 1), G(5, 4)], {0: [0.9, 0.1], 1: [0.2, 0.8]})
    model = B("k -> n, x", {"k": 2}, {"k": [0.5, 0.5], "n": ss.Poisson({0: 2, 1: 7}), "x": mixture})
    of_x = np.array([0.9, 0.2]) * stats.norm.pdf(2, [0, 1]) + np.array([0.1, 0.8]) * stats.norm.pdf(
        2, 5, 2
    )
    joint = 0.5 * stats.poisson.pmf(4, [2, 7]) * of_x
    close(ss.query(model, "k", {"n": 4, "x": 2}), joint / joint.sum())
    rows = [{"n": 4, "x": 2}, {"n": None, "x": 2}]
    close(ss.log_likelihood(model, rows), np.log([joint.sum(), of_x.mean()]))
    count, shares = ss.query(model, "n", {"x": 2}), of_x / of_x.sum()
    close(
        [count.mean, count.density(3), count.cdf(3.5)],
        shares @ np.c_[[2, 7], stats.poisson.pmf(3, [2, 7]), stats.poisson.cdf(3, [2, 7])],
    )
    close(ss.impute(model, rows)["n"], [4, round(count.mean)])
    assert (
        ss.query(model, "n", {"k": 1}).quantile([0.0001, 0.5, 0.9]).tolist()
        == stats.poisson.ppf([0.0001, 0.5, 0.9], 7).tolist()
    )
    assert len(ss.query(model, "x").components) == 3
    close(
        ss.sample(model, 50_000, {"n": 4}, seed=0)["x"].mean(),
        ss.query(model, "x", {"n": 4}).mean,
        0.05,
    )
    with pytest.raises(ss.DataError, match=r"'n' has 1\.5 in row 1.*whole numbers"):
        ss.log_likelihood(model, [{"n": 1.5}])


def test_a_logistic_needs_its_numbers_only_where_it_matters(engine):
    cpds = {
        "g": [0.3, 0.7],
        "x": G({0: 0, 1: 1}, 1),
        "y": ss.Logistic({"x": 2, "g": -1}, 0.5),
        "z": [[0.9, 0.1], [0.2, 0.8]],
    }
    model = B("g -> x; x, g -> y -> z", {"g": 2, "y": 2, "z": 2}, cpds)
    yes = 1 / (1 + np.exp(-np.array([1.1, 0.1])))
    joint = [0.3, 0.7] * stats.norm.pdf(0.3, [0, 1]) * (0.1 + 0.7 * yes)
    close(ss.query(model, "g", {"x": 0.3, "z": 1}), joint / joint.sum())
    close(ss.query(model, "x").mean, 0.7)
    close(ss.query(model, "z", do={"y": 1}), [0.2, 0.8])
    close(ss.log_likelihood(model, [{"g": 1}, {"x": 0.3, "z": 1}]), np.log([0.7, joint.sum()]))
    for ask in (
        lambda: ss.query(model, "y"),
        lambda: ss.marginals(model),
        lambda: ss.log_evidence(model, {"z": 1}),
    ):
        with pytest.raises(ss.NoExactMethod, match=r"'y' depends on the number 'x'.*bin it"):
            ask()
    with pytest.raises(ss.NoExactMethod, match="row 2"):
        ss.log_likelihood(model, [{"x": 0.3, "z": 1}, {"z": 1}])
    close(ss.sample(model, 50_000, do={"x": 0.3}, seed=0)["y"].mean(), yes @ [0.3, 0.7], 0.01)


def test_too_many_joint_states_are_refused():
    causes = [f"c{i}" for i in range(60)]
    cpds = dict.fromkeys(causes, (0.5, 0.5)) | {"y": ss.Logistic(dict.fromkeys(causes, 0.1))}
    model = B({"y": causes}, dict.fromkeys([*causes, "y"], 2), cpds)
    with pytest.raises(ss.TooLarge, match="joint states of 'y', 'c0'"):
        ss.query(model, "y")
    close(ss.query(model, "y", dict.fromkeys(causes, 1))[1], 1 / (1 + np.exp(-6)))


def test_beliefs_and_bad_questions():
    model = dense.random_hybrid(1)
    beliefs = ss.Beliefs(model, {"x1": 2.0, "d0": 0}).retract("d0")
    close(beliefs.query("x3").mean, ss.marginals(model, {"x1": 2.0})["x3"].mean)
    for value in ("2", None, float("nan"), {1, 2}, True):
        with pytest.raises(ss.ModelError, match="'x1' takes a finite number"):
            ss.query(model, "x2", {"x1": value})
    with pytest.raises(ss.ModelError, match="states or about numbers"):
        ss.query(model, ["x2", "d0"])
    with pytest.raises(ss.ModelError, match="'x2' is a number"):
        ss.entropy(model, "x2")


def test_bins_take_raw_numbers():
    model = B(
        "age -> ill",
        {"age": ss.Bins([18, 65]), "ill": 2},
        {"age": [0.2, 0.6, 0.2], "ill": [[0.9, 0.1], [0.8, 0.2], [0.5, 0.5]]},
    )
    assert model.states("age") == ("<18", "18 to 65", ">=65")
    assert [
        ss.query(model, "ill", {"age": age})[1] for age in (17.99, 18, "18 to 65", 1e9)
    ] == pytest.approx([0.1, 0.2, 0.2, 0.5])
    for ages in ([3.0, 65.0, None], ["<18", "70", None]):
        close(ss.predict(model, pl.DataFrame({"age": ages}), "ill")["ill=1"], [0.1, 0.5, 0.24])
    assert ss.impute(model, {"age": [3.5, None], "ill": [0, 0]})["age"].to_list() == [3.5, 41.5]


@pytest.mark.parametrize(
    "name", ["ecoli70", "magic-niab", "magic-irri", "arth150", "healthcare", "sangiovese"]
)
def test_public_networks(name):
    model = ss.read(shared(f"networks/{name}.json"))
    [row] = ss.sample(model, 1, seed=0).to_dicts()
    given = {v: row[v] for v in model.variables[4::5]}
    log_z, parts = dense.posterior(model, given)
    close(ss.log_evidence(model, given), log_z, 1e-7)
    answers, names = ss.marginals(model, given), list(model.layout.columns)
    mean, covariance = dense.moments(parts, names)
    np.testing.assert_allclose(
        [[answers[v].mean, answers[v].variance] for v in names],
        np.c_[mean, covariance.diagonal()],
        1e-7,
        1e-7,
    )
    if name == "healthcare":
        assert model.cpd("D").mean["adult", "any"] == 4
        assert model.cpd("T").variance == 100
