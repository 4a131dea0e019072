"""`fit` and `update` on sequences."""

import numpy as np
import polars as pl
import pytest

import sepset as ss
from tests.sequences.models import NUMERIC, casino, example, long_table, question


def walks(model=None, steps=30, sequences=40):
    return ss.sample(model or casino(), steps, sequences=sequences, seed=0).rename(
        {"sequence": "id"}
    )


def same_values(first, second, tolerance=1e-9):
    np.testing.assert_allclose(first.template.values, second.template.values, atol=tolerance)


@pytest.mark.parametrize("name", ["hmm", "factorial", "static", "driven", "second order", *NUMERIC])
def test_a_default_fit_from_nothing_is_as_good_as_the_truth(name, tmp_path):
    truth, table = example(name, 1 if name in NUMERIC[:-1] else 0, lengths=[25] * 12)
    fitted = ss.fit(truth.without_cpds(), table, sequence="id", restarts=3, max_iter=150)
    found, expected = (
        ss.log_likelihood(each, table, sequence="id").sum() for each in (fitted, truth)
    )
    assert found == pytest.approx(fitted.report.log_likelihood)
    assert found > expected - 8
    assert (np.diff(fitted.report.trace) > -1e-7).all()
    assert set(fitted.report.hidden) <= set(truth.variables)
    for file in (tmp_path / "m.toml", tmp_path / "m.json"):
        ss.write(fitted, file)
        assert ss.read(file) == fitted
        assert ss.read(file).report == fitted.report


def test_k_means_starts_a_gaussian_hmm_in_the_right_place():
    moves = np.eye(5) * 0.5 + 0.1
    truth = ss.hmm(5, {"y": ss.Gaussian(np.arange(5) * 6, 1)}, start=moves[0], transitions=moves)
    fitted = ss.fit(ss.hmm(5), walks(truth).drop("x"), sequence="id", restarts=1, max_iter=3)
    assert sorted(fitted.cpd("y").mean.values()) == pytest.approx(np.arange(5) * 6, abs=0.3)


def test_a_linear_system_is_learned():
    truth = ss.linear_system(
        2, 3, transition=[[0.9, 0.3], [-0.3, 0.9]], transition_noise=1, emission_noise=1,
        emission=[[1, 0], [0, 1], [1, 1]], start_mean=[0, 0], start_covariance=1,
    )  # fmt: skip
    data = ss.sample(truth, 1500, seed=0).drop("x0", "x1")
    fitted = ss.fit(ss.linear_system(2, 3), data, restarts=2)
    assert fitted.report.converged
    ours, expected = (
        ss.forecast(each, data, "y0", 4)[:, 1:].to_numpy() for each in (fitted, truth)
    )
    np.testing.assert_allclose(ours, expected, atol=0.5)


def test_weights_count_whole_sequences():
    options = {"sequence": "id", "prior": 0, "max_iter": 3, "tol": 0}
    once = pl.DataFrame(long_table([0, 2, 1], [2, 2], [1, 0]))
    weighted = once.with_columns(w=pl.Series([3, 3, 3, 1, 1, 0, 0]))
    repeated = long_table([0, 2, 1], [0, 2, 1], [0, 2, 1], [2, 2])
    same_values(
        ss.fit(casino(), weighted, weights="w", **options), ss.fit(casino(), repeated, **options)
    )
    with pytest.raises(ss.DataError, match="same in all its rows"):
        ss.fit(casino(), once.with_columns(w=pl.int_range(7)), weights="w", **options)


def test_update_equals_one_fit_on_complete_sequences():
    table, model = walks(), ss.DynamicNetwork("x[t-1] -> x -> y")
    first = ss.fit(model, table.filter(pl.col("id") < 15), sequence="id", time="time")
    both = ss.update(first, table.filter(pl.col("id") >= 15))
    same_values(both, ss.fit(model, table, sequence="id"))
    assert both.report.sequences == 40


def test_interventions_and_hard_em_equal_the_unrolled_networks():
    table = walks(steps=4).drop("time")
    forced = pl.Series(np.random.default_rng(0).random(160) < 0.3)
    table = table.with_columns(pl.when(forced).then("x"))
    rows = [question(casino(), part)["given"] for part in table.partition_by("id")]
    named = [row | {"set": ",".join(v for v in row if v[0] == "x")} for row in rows]
    marked = table.with_columns(set=pl.when(forced).then(pl.lit("x")))
    for options in ({"interventions": "set"}, {"method": "hard-em"}):
        options |= {"prior": 1, "max_iter": 1, "tol": 0}
        ours = ss.fit(casino(), marked, sequence="id", **options)
        expected = ss.fit(casino().unroll(4), named, **options)
        for name in ours.cpd_names:
            np.testing.assert_allclose(ours.cpd(name).values, expected.cpd(name).values)


def test_validation_gradients_and_steps():
    table, options = walks().drop("x"), {"sequence": "id", "prior": 0}
    held = ss.fit(casino(), table, validation=0.25, **options)
    assert (held.report.sequences, held.report.rows) == (30, 900)
    climbed, plain = (ss.fit(casino(), table, method=m, **options) for m in ("gradient", "em"))
    assert climbed.report.log_likelihood == pytest.approx(plain.report.log_likelihood, abs=0.05)
    [step] = ss.em_steps(casino(), table, steps=1, **options)
    same_values(step.after, ss.fit(casino(), table, max_iter=1, tol=0, **options))
    np.testing.assert_allclose(
        step.posterior("x"), ss.smooth(casino(), table, "x", sequence="id")[:, 1:]
    )


@pytest.mark.parametrize("emission", ["categorical", "gaussian", "poisson"])
@pytest.mark.parametrize("prior", [0, "auto"])
def test_a_state_that_is_never_visited_leaves_a_usable_model(emission, prior):
    model = ss.hmm(6, {"y": emission}, moves="left-to-right")
    fitted = ss.fit(model, long_table([0, 1, 1], [1, 2, 0], [2, 0, 2]), prior, sequence="id")
    assert not np.tril(fitted.cpd("x").values, -1).any()
    assert np.isfinite(ss.log_likelihood(fitted, ss.sample(fitted, 40, seed=0).drop("x"))).all()


def test_tied_chains_pool_their_counts():
    model = ss.DynamicNetwork("a[t-1] -> a; b[t-1] -> b", tie={"coin": ["a", "b"]})
    fitted = ss.fit(model, {"a": [0, 0, 1], "b": [1, 1, 1]}, prior=0)
    assert fitted.cpd("coin").values.tolist() == [[0.5, 0.5], [0, 1]]
    assert fitted.initial("b").values.tolist() == [0.5, 0.5]


def test_an_autoregression_is_least_squares():
    y = np.random.default_rng(0).normal(size=300).cumsum()
    fitted = ss.fit(ss.DynamicNetwork("y[t-1], y[t-2] -> y"), {"y": y}, prior=0)
    expected = np.linalg.lstsq(np.column_stack([np.ones(298), y[1:-1], y[:-2]]), y[2:])[0]
    np.testing.assert_allclose([fitted.cpd("y").mean, *fitted.cpd("y").slopes.values()], expected)


def test_a_row_that_the_model_rules_out_is_named():
    with pytest.raises(ss.ImpossibleEvidence, match="row 3"):
        ss.fit(ss.hmm(2, moves="left-to-right"), {"x": [0, 1, 0], "y": ["a", "b", "a"]})


@pytest.mark.parametrize("prior", [0, "auto"])
def test_noise_keeps_its_line(prior, tmp_path):
    known = {
        "transition": [[1, 1], [0, 1]],
        "emission": [1, 0],
        "start_mean": [0, 0],
        "start_covariance": 1,
    }
    truth = ss.linear_system(2, transition_noise=[0, 0.1], emission_noise=4, **known)
    fitted = ss.fit(ss.linear_system(2, **known), ss.sample(truth, 3000, seed=0).select("y"), prior)
    assert fitted.cpd("x0").slopes == {"x0[t-1]": 1, "x1[t-1]": 1}
    assert [fitted.cpd(name).variance for name in ("x1", "y")] == pytest.approx([0.1, 4], rel=0.2)
    ss.write(fitted, tmp_path / "m.toml")
    assert ss.read(tmp_path / "m.toml") == fitted
    assert fitted.unroll(2).cpd("y[1]").slopes == {"x0[0]": 1, "x1[0]": 0}
    line = ss.BayesianNetwork(
        "a -> b", cpds={"a": ss.Gaussian(), "b": ss.Noise(1, slopes={"a": 2})}
    )
    assert ss.fit(line, {"a": [0.5, 1.5], "b": [3, 1]}, 0).cpd("b").variance == pytest.approx(5)


@pytest.mark.parametrize(("scale", "offset"), [(1, 5e5), (1e-4, 50.1)])
def test_known_matrices_give_the_same_noise_in_any_units(scale, offset):
    random, model = np.random.default_rng(0), ss.linear_system(1, transition=1, emission=1)
    y = random.normal(size=300).cumsum() + 2 * random.normal(size=300)
    plain, moved = (ss.fit(model, {"y": each}, restarts=1) for each in (y, y * scale + offset))
    assert moved.cpd("y").variance / scale**2 == pytest.approx(plain.cpd("y").variance, rel=1e-2)
