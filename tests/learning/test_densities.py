"""Fitting CPDs of numbers, and telling numbers from states."""

import pickle
from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import optimize, stats
from scipy.special import logsumexp

import sepset as ss
from sepset.cli.main import run
from tests import dense
from tests.oracle import close, random_rows, shared

B, G, MVN = ss.BayesianNetwork, ss.Gaussian, ss.MultivariateGaussian


class Heavy(ss.Custom):
    bounds = {"slope": (-np.inf, np.inf), "scale": (0, np.inf)}  # noqa: RUF012

    def log_pdf(self, x, distance, slope, scale):
        return -np.abs(x - slope * distance) / scale - np.log(2 * scale)

    def sample(self, random, distance, slope, scale):
        return random.laplace(slope * distance, scale)


def holed(frame, share, seed=0):
    frame = frame.to_pandas()
    return frame.mask(np.random.default_rng(seed).random(frame.shape) < share)


def never_falls(fitted):
    trace = np.array(fitted.report.trace)
    return (np.diff(trace) >= -1e-9 * np.abs(trace[1:])).all()


@pytest.mark.parametrize("seed", range(8))
def test_one_em_step_is_the_dense_one(seed, engine):
    model = dense.random_hybrid(seed)
    rows = random_rows(model, seed, 80, blanks=0.3 * (seed > 1), hidden=["d0"] * (seed % 2))
    weights = np.random.default_rng(seed).uniform(0.5, 2, len(rows))
    data = [row | {"w": weight} for row, weight in zip(rows, weights, strict=True)]
    total, expected = dense.em_step(model, rows, weights)
    fitted = ss.fit(model, data, 0, weights="w", tol=0, max_iter=1)
    for (variable, key), (support, values) in expected.items():
        if support > 8:
            close(dense.parameters(fitted, variable, key), values, 1e-6)
    if fitted.report.method == "EM":
        close(fitted.report.trace[0], total, 1e-7)
    close(fitted.report.log_likelihood, ss.log_likelihood(fitted, rows) @ weights, 1e-2)


@pytest.mark.parametrize("blanks", [0, 0.15])
@pytest.mark.parametrize("seed", [2, 5])
def test_planted_values_are_recovered(seed, blanks, tmp_path):
    model = dense.random_hybrid(seed)
    data, fresh = holed(ss.sample(model, 20_000, seed=0), blanks), ss.sample(model, 5000, seed=1)
    fitted = ss.fit(B({v: model.parents(v) for v in model.variables}), data)
    assert fitted.report.converged and never_falls(fitted)
    assert fitted.report.types == {
        v: "discrete" if v[0] == "d" else "continuous" for v in model.variables
    }
    close(ss.log_likelihood(fitted, fresh).mean(), ss.log_likelihood(model, fresh).mean(), 0.01)
    close(fitted.report.log_likelihood, ss.log_likelihood(fitted, data).sum(), 1e-5)
    for each, name in product((fitted, fitted.without_cpds()), ("m.toml", "m.json")):
        ss.write(each, tmp_path / name)
        assert ss.read(tmp_path / name) == each == pickle.loads(pickle.dumps(each))


def test_an_update_equals_one_fit(tmp_path):
    model = dense.random_hybrid(2).with_variable("n", parents=["d0"], cpd=ss.Poisson(3))
    data = ss.sample(model, 600, seed=0)
    for prior in ("auto", 0, 2):
        ss.write(ss.fit(model, data[:200], prior), tmp_path / "m.toml")
        updated, whole = (
            ss.update(ss.read(tmp_path / "m.toml"), data[200:]),
            ss.fit(model, data, prior),
        )
        close(updated.known_values(), whole.known_values())
        close(updated.report.log_likelihood, whole.report.log_likelihood, 1e-6)
    close(
        ss.update(whole, data[:300], forget=1).known_values(),
        ss.fit(model, data[:300], 2).known_values(),
    )


@pytest.mark.parametrize("form", ["full", "diagonal", "tied"])
def test_a_mixture_step_is_the_textbook_one(form):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(700, 3)) @ rng.normal(size=(3, 3)) + 3 * rng.integers(
        2, size=(700, 1)
    )
    means, start = rng.normal(size=(2, 3)), np.ones(3) if form == "diagonal" else np.eye(3)
    model = B("k -> x", {"k": 2}, {"k": [0.4, 0.6], "x": MVN(list("abc"), means, start, form=form)})
    logs = np.log([[0.4], [0.6]]) + [
        stats.multivariate_normal.logpdf(points, mean) for mean in means
    ]
    shares = np.exp(logs - logsumexp(logs, 0))
    spreads = np.array([np.cov(points.T, aweights=own, bias=True) for own in shares])
    spreads = {
        "full": spreads,
        "diagonal": np.einsum("kii->ki", spreads),
        "tied": [np.average(spreads, 0, shares.sum(1))] * 2,
    }[form]
    fitted = ss.fit(model, pd.DataFrame(points, columns=list("abc")), 0, tol=0, max_iter=1)
    close(list(fitted.cpd("x").mean.values()), shares @ points / shares.sum(1)[:, None])
    close(list(fitted.cpd("x").covariance.values()), spreads)
    assert fitted.report.free_parameters == 7 + {"full": 12, "diagonal": 6, "tied": 6}[form]


@pytest.mark.parametrize("form", ["full", "diagonal", "tied"])
def test_clusters_are_found_with_blanks(form, tmp_path):
    spread = [1, 2] if form == "diagonal" else [[1, 0.5], [0.5, 2]]
    means = [[0, 0], [6, 0], [0, 9]]
    model = B("k -> x", {"k": 3}, {"k": [0.5, 0.3, 0.2], "x": MVN(2, means, spread, form=form)})
    fitted = ss.fit(model.without_cpds(), holed(ss.sample(model, 6000, seed=0).drop("k"), 0.1))
    assert fitted.report.converged and never_falls(fitted)
    close(fitted.known_values(), model.known_values(), 0.25)
    ss.write(fitted, tmp_path / "m.toml")
    assert ss.read(tmp_path / "m.toml") == fitted


def test_mixture_leaves_and_counts_are_recovered(tmp_path):
    leaf = ss.Mixture([G({0: 0, 1: 20}, 1), G({0: 6, 1: 30}, 2)], {0: [0.7, 0.3], 1: [0.4, 0.6]})
    counts = ss.Mixture([ss.Poisson(2), ss.Poisson(15)], [0.8, 0.2])
    model = B("k -> x; n", {"k": 2}, {"k": [0.5, 0.5], "x": leaf, "n": counts})
    data = holed(ss.sample(model, 8000, seed=0), 0.1)
    fitted = ss.fit(model.without_cpds(), data)
    for name, given in (("x", {"k": 0}), ("x", {"k": 1}), ("n", {})):
        close(*(ss.query(each, name, given).components for each in (fitted, model)), 0.25)
    for each in (fitted, fitted.without_cpds()):
        ss.write(each, tmp_path / "m.toml")
        assert ss.read(tmp_path / "m.toml") == each
    assert ss.fit(model, data, fixed="x").cpd("x") == model.cpd("x")


def test_a_hidden_number_is_factor_analysis():
    cpds = {"h": G(0, 1)} | {
        v: G(1, 0.5, {"h": slope}) for v, slope in zip("abcd", (1, 2, -1, 0.5), strict=True)
    }
    model = B("h -> a, b, c, d", cpds=cpds)
    data = ss.sample(model, 5000, seed=0).drop("h")
    fitted = ss.fit(model.without_cpds(*"abcd"), data, fixed="h")
    assert fitted.report.hidden == ("h",)
    close(*(ss.query(each, list("abcd")).covariance for each in (fitted, model)), 0.2)


@pytest.mark.parametrize("prior", ["auto", 0, 1])
@pytest.mark.parametrize("blanks", [0, 0.1])
def test_degenerate_columns_stay_finite(prior, blanks):
    a = np.random.default_rng(0).normal(size=300)
    frame = pl.DataFrame(
        {
            "a": a,
            "copy": 2 * a + 1,
            "still": a * 0 + 0.1,
            "zero": a * 0,
            "y": 3 * a,
            "k": np.arange(300) // 299,
        }
    )
    model = B("a -> copy; a, copy, still, zero, k -> y; k -> zero", {"k": 3})
    fitted = ss.fit(
        model, holed(frame, blanks), prior, types=dict.fromkeys(["still", "zero"], "continuous")
    )
    assert np.isfinite(
        [*fitted.known_values(), fitted.report.log_likelihood, *ss.log_likelihood(fitted, frame)]
    ).all()
    close(ss.query(fitted, "y", {"a": 1, "copy": 3, "k": 0}).mean, 3, 0.05)
    assert fitted.report.unsupported["y"][-1] == (2,)


@pytest.mark.parametrize("prior", ["auto", 0])
def test_a_collapsing_component_stays_finite(prior):
    points = np.r_[np.random.default_rng(0).normal(size=(40, 2)), np.full((10, 2), 8.0), [[-30, 5]]]
    fitted = ss.fit(
        B("k -> x", {"k": 5}, {"x": MVN(2)}), {"x_0": points[:, 0], "x_1": points[:, 1]}, prior
    )
    assert np.isfinite([*fitted.known_values(), fitted.report.log_likelihood]).all()
    assert never_falls(fitted)
    assert prior or "no variance left" in " ".join(fitted.report.notes)


def test_large_offsets_and_unlike_variances_lose_nothing():
    rng = np.random.default_rng(0)
    k, x = rng.integers(2, size=4000), 1e9 + rng.normal(size=4000)
    y = 2 * (x - 1e9) + np.where(k, 1e8 + rng.normal(size=4000), 1e-3 * rng.normal(size=4000))
    cpd = ss.fit(B("k, x -> y"), {"k": k, "x": x, "y": y}).cpd("y")
    close([cpd.slopes["x"][0], cpd.sd[0] * 1e3, cpd.sd[1]], [2, 1, 1], 0.05)


def test_conjugate_priors_are_imaginary_rows():
    x = np.array([1.5, 2.5, 5.0])
    fitted = ss.fit(B("x", cpds={"x": G()}), {"x": x}, {"x": ss.Conjugate(G(0, 4), 2)}).cpd("x")
    close([fitted.mean, fitted.variance], [9 / 5, (x @ x + 2 * 4) / 5 - 1.8**2])
    rate = (
        ss.fit(
            B("n", cpds={"n": ss.Poisson()}), {"n": [0, 3]}, {"n": ss.Conjugate(ss.Poisson(5), 2)}
        )
        .cpd("n")
        .rate
    )
    assert rate == 13 / 4
    model = dense.random_hybrid(2)
    pulled = ss.fit(model.without_cpds(), ss.sample(model, 100, seed=0), ss.BDe(1e10, model))
    close(pulled.known_values(), model.known_values(), 1e-4)


def test_the_default_prior_helps_small_groups():
    model = B("k -> x", {"k": 30}, {"k": [1 / 30] * 30, "x": G(np.linspace(0, 3, 30), 1)})
    fitted = ss.fit(model.without_cpds(), ss.sample(model, 60, seed=0))
    assert ss.log_likelihood(fitted, ss.sample(model, 2000, seed=1)).mean() > -6.5


def test_interventions_ties_and_early_stopping():
    model = B(
        "a -> b; c -> d",
        cpds={"a": G(0, 1), "c": G(1, 1), "f": G(1, 1, {"a": 2})},
        tie={"f": ["b", "d"]},
    )
    forced = ss.sample(model, 2000, do={"b": 50}, seed=1).with_columns(set=pl.lit("b"))
    data = pl.concat([ss.sample(model, 2000, seed=0), forced], how="diagonal")
    fitted = ss.fit(model.without_cpds(), data, interventions="set")
    close(fitted.known_values(), model.known_values(), 0.07)
    for options in ({"validation": 0.2}, {"method": "hard-em"}):
        close(
            ss.fit(model.without_cpds(), holed(data[:2000, :4], 0.2), **options).known_values(),
            model.known_values(),
            0.15,
        )


@pytest.mark.parametrize(
    ("classes", "l1", "l2"), [(2, 0, 0), (2, 0, 5), (2, 12, 0), (3, 0, 2), (3, 8, 1)]
)
def test_regressions_reach_the_optimum(classes, l1, l2):
    rng = np.random.default_rng(0)
    x = np.c_[rng.normal(3, 2, (500, 3)), rng.integers(2, size=500)]
    y = (x @ rng.normal(size=(4, classes)) * 0.5 + rng.gumbel(size=(500, classes))).argmax(1)
    x[:, 1] = rng.normal(size=500)
    data = dict(zip("abc", x.T, strict=False)) | {"d": x[:, 3].astype(int), "y": y}
    kind = ss.Logistic if classes == 2 else ss.Softmax
    fitted = ss.fit(B("a, b, c, d -> y", cpds={"y": kind(l1=l1, l2=l2)}), data, 0)
    cpd = fitted.cpd("y")
    values = np.array([cpd.intercept, *cpd.weights.values()]).reshape(5, -1)
    features = np.c_[np.ones(500), x]
    scores = np.pad(features @ values, [(0, 0), (int(classes == 2), 0)])
    gradient = (features.T @ (np.eye(classes)[y] - np.exp(scores - logsumexp(scores, 1)[:, None])))[
        :, int(classes == 2) :
    ]
    close(gradient[0], 0, 1e-3)
    slack = gradient[1:] - l2 * values[1:] - l1 * np.sign(values[1:])
    assert (np.abs(slack) <= 1e-3 + l1 * (values[1:] == 0)).all()
    assert (values[1:] == 0).any() == bool(l1)
    assert fitted.report.method == "Newton's method"


def test_separable_and_distant_parents():
    x = 1e9 + np.linspace(-1, 1, 100)
    data = {"x": x, "y": x > 1e9}
    gentle, steep = (ss.fit(B("x -> y"), data, prior) for prior in ("auto", 0))
    assert gentle.report.converged and 3 < gentle.cpd("y").weights["x"] < 30
    assert "apart perfectly" in " ".join(steep.report.notes)
    assert ss.predict(steep, data, "y")["y"].to_list() == data["y"].tolist()


def test_a_users_own_distribution(tmp_path):
    cpds = {"k": [0.5, 0.5], "d": G(5, 1), "x": Heavy(slope={0: 1, 1: 2}, scale={0: 0.5, 1: 1})}
    model = B("k, d -> x", {"k": 2}, cpds)
    likelihoods = stats.laplace.pdf(6, [4, 8], [0.5, 1])
    close(ss.query(model, "k", {"d": 4, "x": 6}), likelihoods / likelihoods.sum())
    answer = ss.query(model, "x", {"d": 4, "k": 1})
    close(
        [answer.mean, answer.variance, answer.quantile(0.9)],
        [8, 2, stats.laplace.ppf(0.9, 8)],
        1e-7,
    )
    data = ss.sample(model, 3000, seed=0)
    start = model.with_cpd("x", Heavy(slope={0: -3, 1: 9}, scale=0.01))
    own = data.filter(k=1)
    best = optimize.minimize_scalar(
        lambda slope: np.abs(own["x"] - slope * own["d"]).to_numpy().mean()
    )
    close([(cpd := ss.fit(start, data).cpd("x")).slope[1], cpd.scale[1]], [best.x, best.fun], 2e-3)
    fitted = ss.fit(start, data.drop("k"))
    assert never_falls(fitted)
    close(np.sort(fitted.cpd("x").parts, axis=0), model.cpd("x").parts, 0.07)
    ss.write(fitted, tmp_path / "m.toml")
    assert ss.read(tmp_path / "m.toml") == fitted
    (tmp_path / "m.toml").write_text(
        (tmp_path / "m.toml").read_text().replace("Heavy", "os.system")
    )
    with pytest.raises(ss.FormatError, match="define or import"):
        ss.read(tmp_path / "m.toml")


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (np.random.default_rng(0).normal(size=200), "continuous"),
        (np.arange(200) % 60 + 18, "continuous"),
        (np.arange(200) % 60, None),
        (np.arange(200) % 5 / 2, None),
        (pd.Categorical(np.arange(200) % 60 + 18), None),
    ],
)
def test_types_are_inferred_and_can_be_overridden(cells, kind, tmp_path):
    frame = pd.DataFrame({"a": cells})
    assert ss.fit(B("a"), frame).report.types.get("a") == kind
    assert len(ss.fit(B("a"), frame, types={"a": "discrete"}).states("a")) == len(set(cells))
    close(ss.fit(B("a"), frame, 0, types={"a": "continuous"}).cpd("a").mean, np.mean(list(cells)))


@pytest.mark.parametrize("rows", [60, 3000])
def test_numbers_as_people_save_them(rows, tmp_path):
    texts = [f"{x:.2f}" for x in np.random.default_rng(0).normal(size=rows)]
    expected, path = np.mean(list(map(float, texts))), tmp_path / "t.csv"

    def mean(cells, **options):
        path.write_text("a;b\n" + "".join(f"{cell};x\n" for cell in cells))
        return ss.fit(B("a"), path, 0, **options).cpd("a").mean

    for cells in (
        texts,
        [f" {t} " for t in texts],
        [t.replace(".", ",") for t in texts],
        [*texts, "NA", "", "?"],
    ):
        close(mean(cells), expected, 1e-6)
    for odd in (".", "inf", "12 kg"):
        with pytest.raises(ss.DataError, match=f"'{odd}' in row {rows + 1:,}"):
            mean([*texts, odd])
        close(mean([*texts, odd], unknown="blank"), expected, 1e-6)
    with pytest.raises(ss.DataError, match="decimals or thousands"):
        mean([*texts, "1,234"])


def test_bins_are_learned_and_kept(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, 4000)
    data = pl.DataFrame({"x": x, "y": rng.random(4000) < np.where((x > 3) & (x < 7), 0.9, 0.1)})
    fitted = ss.fit(B("x -> y", {"x": ss.Bins(by="y")}), data)
    close(fitted.states("x").edges, [3, 7], 0.03)
    quarters = ss.fit(B("x -> y"), data, 0, types={"x": ss.Bins(quantiles=4)})
    close(quarters.cpd("x").values, 0.25)
    for each in (B("x -> y", {"x": ss.Bins(by="y")}), fitted):
        ss.write(each, tmp_path / "m.toml")
        assert ss.read(tmp_path / "m.toml") == each
    updated = ss.update(ss.read(tmp_path / "m.toml"), {"x": [99.0], "y": [True]})
    assert updated.states("x").edges == fitted.states("x").edges
    assert ss.query(updated, "y", {"x": 5.5})[True] > 0.85
    assert ss.fit(B("x", {"x": ss.Bins(quantiles=4)}), {"x": [0] * 90 + [1.5] * 10}).states(
        "x"
    ) == ("<0.8", ">=0.8")


def test_published_scores():
    model = B("A, B -> C; B -> D; A, D, E, G -> F")
    close(
        ss.fit(model, shared("tables/bnlearn/gaussian.test.csv.gz"), 0).report.bic,
        -53221.345687,
        1e-5,
    )


@pytest.mark.parametrize(
    ("arcs", "kind"),
    [
        ("* -> survived", "binned"),
        ("survived -> *", "continuous"),
        ("passengerClass, sex -> age; passengerClass, sex, age -> survived", "binned"),
    ],
)
def test_the_titanic_needs_no_preparation(arcs, kind, tmp_path):
    data, model, scored = (
        str(shared("tables/titanic.csv")),
        str(tmp_path / "m.toml"),
        str(tmp_path / "p.csv"),
    )
    assert (
        run(["fit", arcs, data, "-o", model])
        == run(["predict", model, data, "-t", "survived", "-o", scored])
        == 0
    )
    assert (
        run(["query", model, "--given", "age=4.5", "--json"])
        == run(["inspect", model, "--tables"])
        == 0
    )
    assert (ss.read(model).report.rows, ss.read(model).report.types["age"]) == (1309, kind)
    assert (ss.read_table(scored)["survived"] == ss.read_table(data)["survived"]).mean() > 0.77


class Normal(ss.Custom):
    bounds = {"mu": (-np.inf, np.inf), "s": (0, np.inf)}  # noqa: RUF012

    def log_pdf(self, x, mu, s):
        return -0.5 * ((x - mu) / s) ** 2 - np.log(s * np.sqrt(2 * np.pi))

    def sample(self, random, mu, s):
        return random.normal(mu, s)


NOISE = np.random.default_rng(0).normal(size=1000)


@pytest.mark.parametrize(("mu", "s"), list(product([0, 5, -50, 170, 1e6], [1e-3, 1, 10, 1e4])))
def test_a_custom_fit_finds_its_peak_from_far_away(mu, s):
    fitted = ss.fit(B("y", cpds={"y": Normal(mu=0, s=1)}), {"y": mu + s * NOISE})
    assert fitted.report.converged
    close([(fitted.cpd("y").mu - mu) / s, fitted.cpd("y").s / s], [NOISE.mean(), NOISE.std()], 1e-4)


def test_a_custom_prior_does_not_depend_on_the_start():
    prior = {"y": ss.Conjugate(Normal(mu=0, s=1), 10)}
    fits = [
        ss.fit(B("y", cpds={"y": Normal(mu=mu, s=s)}), {"y": 5 + 2 * NOISE}, prior)
        for mu, s in ((0, 1), (5, 2))
    ]
    close(fits[0].known_values(), fits[1].known_values(), 1e-4)
    close(fits[0].cpd("y").mu, 4.8, 0.15)


@pytest.mark.parametrize("component", [Normal(mu=10, s=5), G(10, 25)])
def test_equal_components_do_not_stay_equal(component):
    fitted = ss.fit(
        B("y", cpds={"y": ss.Mixture([component] * 2)}),
        {"y": NOISE + 5 + 20 * (np.arange(1000) % 2)},
    )
    close(sorted(each.mean for each in ss.query(fitted, "y").components), [5, 25], 0.2)


@pytest.mark.parametrize("law", [stats.cauchy(5), stats.lognorm(2.5), stats.beta(0.5, 0.5)])
def test_awkward_custom_distributions(law):
    class Frozen(ss.Custom):
        def log_pdf(self, x, size):
            return law.logpdf(x)

        def sample(self, random, size):
            return law.rvs(len(size), random)

    answer = ss.query(B("y", cpds={"y": Frozen(size=1)}), "y")
    np.testing.assert_allclose(answer.quantile([0.05, 0.5, 0.99]), law.ppf([0.05, 0.5, 0.99]), 1e-4)
    np.testing.assert_allclose(answer.mean, law.mean(), 1e-4)
    with pytest.raises(ss.ModelError, match="must take its numeric parents"):
        B("y", cpds={"y": Frozen(sise=1)})


@pytest.mark.parametrize("rows", [5, 10, 30])
def test_the_default_prior_believes_precise_rows(rows):
    x = np.arange(rows) * 100 / rows + 0.5
    answer = ss.query(
        ss.fit(B("x -> y"), {"x": x, "y": 1.8 * x + 32 + 0.1 * NOISE[:rows]}), "y", {"x": 100}
    )
    close([answer.mean, answer.sd], [212, 0.15], 0.5 if rows == 5 else 0.15)
    groups = {"k": [0] * 20 + [1] * 20, "y": NOISE[:40] * np.repeat([1e-3, 1e3], 20)}
    close(ss.fit(B("k -> y"), groups).cpd("y").sd[0], 1e-3, 3e-4)


def test_an_update_adds_states_above_a_gaussian():
    data = pl.DataFrame({"k": ["b"] * 400 + ["a", "b", "c"] * 200, "x": NOISE, "y": NOISE[::-1]})
    updated = ss.update(ss.fit(B("k, x -> y"), data[:400]), data[400:])
    close(updated.known_values(), ss.fit(B("k, x -> y"), data).known_values())


def test_whole_numbers_that_are_amounts():
    ages = np.random.default_rng(0).triangular(0, 30, 81, 50_000).astype(int)
    for cells in (
        ages,
        [0] * 500 + [37 * i**2 for i in range(25)],
        [77, 63, 75, 55, 63, 53, 51, 59, 62, 64, 52, 50, 65, 31, 60],
    ):
        assert ss.fit(B("a"), {"a": cells}).report.types == {"a": "continuous"}
    counts = ss.fit(B("n"), {"n": [1, 1, 3]}, types={"n": "count"})
    assert ss.impute(counts, {"n": [1, None]})["n"].to_list() == [1, 2]


def test_an_empty_group_leaves_a_tied_variance_alone():
    data = {"g": ["a", "b"] * 500, "x": 10 * NOISE, "y": 20 * NOISE + 0.01 * NOISE[::-1]}
    fitted = ss.fit(B("g, x -> y", {"g": ["a", "b", "c"]}, {"y": G(form="tied")}), data)
    close(fitted.cpd("y").sd["a"], 0.01, 1e-3)


def test_an_outlier_does_not_strengthen_the_ridge():
    x = NOISE.copy()
    y = 2 * x + np.random.default_rng(1).logistic(size=1000) > 0
    x[0], y[0] = 99_999, True
    close(ss.fit(B("x -> y"), {"x": x, "y": y}).cpd("y").weights["x"], 2, 0.3)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("rows", "blanks"), [(10, 0), (40, 0.4)])
def test_a_covariance_from_little_data_does_not_collapse(seed, rows, blanks):
    points = np.random.default_rng(seed).normal(size=(500 + rows, 12))
    points[:, 1] = points[:, 0] + 0.01 * points[:, 1]
    frame = pl.DataFrame(points, [f"p_{i}" for i in range(12)])
    fitted = ss.fit(B("p", cpds={"p": MVN(12)}), holed(frame[500:], blanks))
    assert ss.log_likelihood(fitted, frame[:500]).mean() > -30


@pytest.mark.parametrize("seed", range(4))
def test_a_number_that_is_mostly_blank(seed):
    x, a, b = np.random.default_rng(seed).normal(size=(3, 2000))
    y, model = 2 * x + a / 2, B("x -> y -> z", cpds=dict.fromkeys("xyz", G()))
    data = {"x": x, "y": np.where(np.arange(2000) < 10, y, np.nan), "z": y + 5 * b}
    close(ss.fit(model, data).cpd("y").slopes["x"], 2, 0.6)
    data["y"][2:] = np.nan
    assert ss.fit(model.without_variable("z"), data).cpd("y").sd > 0.05


def test_equal_values_in_one_group_keep_some_variance():
    fitted = ss.fit(B("g -> y"), {"g": [0] * 100 + [1] * 8, "y": [*NOISE[:100], *[0.0] * 8]})
    assert 0.05 < fitted.cpd("y").sd[1] < 0.3


@pytest.mark.parametrize("cells", [None, ["only", None] * 10])
def test_a_variable_with_one_state_needs_no_cells_beside_a_number(cells):
    data = {"a": [0] * 15 + [1] * 5, "x": np.arange(20) / 7} | ({"h": cells} if cells else {})
    fitted = ss.fit(B("h -> a, x", {"h": ["only"]}), data, 0)
    assert fitted.cpd("a").row("only")[0] == pytest.approx(0.75)
    assert fitted.report.log_likelihood == pytest.approx(ss.log_likelihood(fitted, data).sum())
