import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import metrics
from sklearn.calibration import calibration_curve

import sepset as ss

MODEL = ss.BayesianNetwork("y -> a, b")
HMM = ss.DynamicNetwork(
    "x[t-1] -> x -> y",
    states={"x": ["lo", "hi"], "y": ["p", "q", "r"]},
    initial={"x": [0.5, 0.5]},
    cpds={"x": [[0.9, 0.1], [0.2, 0.8]], "y": [[0.7, 0.2, 0.1], [0.1, 0.2, 0.7]]},
)


def table(size=200, seed=0):
    random = np.random.default_rng(seed)
    y = random.random(size) < 0.3
    return pl.DataFrame(
        {
            "y": np.where(y, "yes", "no"),
            "a": np.where(y ^ (random.random(size) < 0.2), "on", "off"),
            "b": random.binomial(2, np.where(y, 0.7, 0.3)),
            "x": random.normal(2.0 * y, 1),
        }
    )


def with_cell(data, name, row, value):
    return data.with_columns(data[name].clone().scatter(row, value))


def test_figures_equal_a_loop_over_the_folds():
    data, logs, trained, plain, chances, truth = table(), [], [], [], [], []
    for train, test in ss.split(data, folds=4, stratify="y", seed=3):
        fitted = ss.fit(MODEL, train, prior=1)
        logs.append(ss.log_likelihood(fitted, test).mean())
        trained.append(ss.log_likelihood(fitted, train).mean())
        plain.append(ss.log_likelihood(ss.fit(ss.BayesianNetwork("y; a; b"), train), test).mean())
        chances += ss.predict(fitted, test, "y")["y=yes"].to_list()
        truth += (test["y"] == "yes").to_list()
    found = ss.validate(MODEL, data, "y", folds=4, seed=3, prior=1)
    gains = np.subtract(logs, plain)
    expected = np.mean(logs), np.std(logs, ddof=1) / 2, np.mean(trained), np.mean(plain)
    assert found["log_likelihood"] == pytest.approx(
        (*expected, gains.mean(), gains.std(ddof=1) / 2)
    )
    assert found.folds.filter(measure="log_likelihood")["held_out"].to_list() == pytest.approx(logs)
    right = metrics.accuracy_score(truth, np.array(chances) > 0.5)
    assert found["accuracy"].held_out == pytest.approx(right)
    assert found["accuracy"].baseline == pytest.approx(1 - np.mean(truth))
    assert found["log_loss"].held_out == pytest.approx(metrics.log_loss(truth, chances))
    observed, predicted = calibration_curve(truth, chances, n_bins=10)
    assert found.calibration["observed"].to_list() == pytest.approx(observed)
    assert found.calibration["predicted"].to_list() == pytest.approx(predicted)
    assert found.fit() == "good"
    assert "Calibration of P(y=yes)" in repr(found)


def test_a_share_a_table_and_a_model_as_it_stands_agree():
    train, test = ss.split(table(), 0.3, stratify="b")
    fitted = ss.fit(MODEL, train)
    logs = ss.log_likelihood(fitted, test)
    best = ss.predict(fitted, test, "b")
    for found in (
        ss.validate(MODEL, table(), "b", test=0.3),
        ss.validate(MODEL, train.to_pandas(), "b", test=test.to_arrow()),
        ss.validate(fitted, test, "b", refit=False),
    ):
        expected = logs.mean(), logs.std(ddof=1) / np.sqrt(60)
        assert found["log_likelihood"][:2] == pytest.approx(expected)
        assert found["accuracy"].held_out == pytest.approx((best["b"] == test["b"]).mean())
    confidence = best.drop("b").max_horizontal().mean()
    bins = found.calibration
    assert np.average(bins["predicted"], weights=bins["rows"]) == pytest.approx(confidence)
    assert np.isnan(found["accuracy"].training)
    assert "not refitted" in found.notes[0]
    assert isinstance(ss.validate(MODEL, train.to_pandas()).summary, pd.DataFrame)


def test_a_numeric_target():
    model = ss.BayesianNetwork("y -> x")
    train, test = ss.split(table(), 0.5)
    found = ss.validate(model, train, "x", test=test)
    guess = ss.predict(ss.fit(model, train), test, "x")
    assert found["rmse"].held_out == pytest.approx(
        metrics.mean_squared_error(test["x"], guess["x"]) ** 0.5
    )
    assert found["mae"].held_out == pytest.approx(
        metrics.mean_absolute_error(test["x"], guess["x"])
    )
    assert found["mae"].baseline == pytest.approx((test["x"] - train["x"].mean()).abs().mean())
    inside = ((test["x"] - guess["x"]).abs() < 1.644854 * guess["x sd"]).mean()
    assert found.calibration.row(2) == pytest.approx((0.9, inside, 100))


def test_a_fitted_model_leaves_no_trace_in_the_folds(tmp_path):
    data = with_cell(table(), "a", [1, 5, 9], None)
    bare = ss.BayesianNetwork("y -> a, x; h -> a", states={"h": 2, "x": ss.Bins(quantiles=4)})
    options = {"folds": 3, "restarts": 1, "max_iter": 5}
    ss.write(ss.fit(bare, data, prior=2, restarts=1, max_iter=5), tmp_path / "m.toml")
    found = ss.validate(ss.read(tmp_path / "m.toml"), data, **options)
    assert found.figures == ss.validate(bare, data, prior=2, **options).figures
    assert "bins of 'x' came from data" in found.notes[0]
    for model, (train, _) in zip(found.models, ss.split(data, folds=3), strict=True):
        assert model.states("x") == ss.fit(bare, train, max_iter=0, restarts=1).states("x")


def test_declared_bins_and_fixed_rows_stay_and_are_reported():
    model = ss.BayesianNetwork(
        "y -> a, x",
        states={"y": ["no", "yes"], "a": ["off", "on"], "x": ss.Bins([1])},
        cpds={"a": [[0.6, 0.4], [0.5, 0.5]]},
    )
    fitted = ss.fit(model, table(), {"y": [5, 1], "x": 2}, fixed=[("a", "no")])
    found = ss.validate(fitted, table(), test=0.5)
    train = ss.split(table(), 0.5)[0]
    assert found.models[0] == ss.fit(model, train, {"y": [5, 1], "x": 2}, fixed=[("a", "no")])
    assert "fixed in 'a' was not refitted" in found.notes[0]


@pytest.mark.parametrize("kind", ["polars", "pandas", "arrow", "lists", "file"])
@pytest.mark.parametrize("how", ["network", "fitted", "function"])
def test_a_state_in_only_one_row(kind, how, tmp_path):
    data = with_cell(with_cell(table(40).drop("x"), "a", 3, "odd"), "b", 7, 5)
    data.write_csv(tmp_path / "t.csv")
    source = {"polars": data, "pandas": data.to_pandas(), "arrow": data.to_arrow()}
    source |= {"lists": data.to_dicts(), "file": tmp_path / "t.csv"}
    model = {"network": MODEL, "fitted": ss.fit(MODEL, table())}
    found = ss.validate(model.get(how, lambda rows: ss.fit(MODEL, rows)), source[kind], folds=3)
    declared = MODEL.with_states({"a": ["odd", "off", "on"], "b": [0, 1, 2, 5]})
    assert found["log_likelihood"] == pytest.approx(
        ss.validate(declared, data, folds=3)["log_likelihood"]
    )


@pytest.mark.parametrize("model", [MODEL, lambda rows: ss.fit(MODEL, rows)])
def test_states_that_only_a_test_table_has(model):
    test = table(30, seed=1)
    found = ss.validate(model, table(), test=with_cell(test, "a", 0, "odd"))
    assert np.isfinite(found["log_likelihood"].held_out)
    assert found.notes[0] == "Only the test table has 'odd' in 'a'."
    with pytest.raises(ss.DataError, match=r"test table: .* 'no\.' in row 1 .* Did you mean 'no'"):
        ss.validate(model, table(), test=test.with_columns(pl.col("y") + "."))


def test_types_come_from_the_whole_table():
    data = with_cell(table(60), "x", 0, None)
    found = ss.validate(ss.BayesianNetwork("x -> y"), data, "y", folds=3)
    assert {model.report.types["x"] for model in found.models} == {"binned"}
    few = table(14).with_columns(pl.col("x").round(0) + np.arange(14) * 100)
    found = ss.validate(ss.BayesianNetwork("y -> x"), few, folds=2)
    assert {model.report.types["x"] for model in found.models} == {"continuous"}


def test_counts_act_as_repeated_rows():
    data = table(2000).drop("x").sort("y", "a", "b")
    counts = data.group_by("y", "a", "b", maintain_order=True).len("n")
    found, whole = ss.validate(MODEL, counts, "y", weights="n"), ss.validate(MODEL, data, "y")
    assert set(found.folds["held_out_rows"]) == {400}
    assert {model.report.weight for model in found.models} == {1600}
    for measure, figure in whole.figures.items():
        assert found[measure].held_out == pytest.approx(figure.held_out, abs=0.01)
    fitted = ss.fit(MODEL, data)
    assert ss.validate(fitted, counts, "y", weights="n", refit=False)["log_loss"] == pytest.approx(
        ss.validate(fitted, data, "y", refit=False)["log_loss"], nan_ok=True
    )


def test_fractional_weights_and_blank_targets():
    data = table().with_columns(w=np.linspace(0, 2, 200))
    data, fitted = with_cell(data, "y", range(0, 200, 4), None), ss.fit(MODEL, table(seed=1))
    found = ss.validate(fitted, data, "y", weights="w", refit=False)
    logs, shown = ss.log_likelihood(fitted, data), data.drop_nulls()
    assert found["log_likelihood"].held_out == pytest.approx(np.average(logs, weights=data["w"]))
    chances = ss.predict(fitted, shown, "y")["y=yes"]
    assert found["log_loss"].held_out == pytest.approx(
        metrics.log_loss(shown["y"] == "yes", chances, sample_weight=shown["w"])
    )
    assert "'y' is blank" in found.notes[-1]


def test_what_was_set_is_not_scored():
    data = table(60).with_columns(set=pl.Series(["a", "y", None] * 20))
    found = ss.validate(MODEL, data, "y", test=data, interventions="set")
    fitted, logs, losses = ss.fit(MODEL, data, interventions="set"), [], []
    for y, a, b, _, imposed in data.iter_rows():
        terms = {"y": fitted.cpd("y").row()[y], "b": fitted.cpd("b").row(y)[b]}
        terms["a"] = fitted.cpd("a").row(y)[a]
        logs.append(sum(np.log(p) for name, p in terms.items() if name != imposed))
        if imposed != "y":
            given = {"b": b} if imposed else {"a": a, "b": b}
            losses.append(-np.log(ss.query(fitted, "y", given)[y]))
    assert found["log_likelihood"].held_out == pytest.approx(np.mean(logs))
    assert found["log_loss"].held_out == pytest.approx(np.mean(losses))


def test_impossible_rows_count_as_wrong():
    found = ss.validate(MODEL, with_cell(table(), "a", 3, "odd"), "y", prior=0)
    assert (found["log_likelihood"].held_out, found["log_loss"].held_out) == (-np.inf, np.inf)
    assert 0.7 < found["accuracy"].held_out < 1
    assert found.fit() == "overfits"
    assert "which count as wrongly predicted" in repr(found)


def test_groups_expose_what_only_memorises():
    random = np.random.default_rng(0)
    data = {"who": np.arange(200) // 10, "y": random.integers(2, size=20).repeat(10)}
    model = ss.BayesianNetwork("who -> y")
    assert ss.validate(model, data, "y", types={"who": "discrete"})["accuracy"].held_out == 1
    found = ss.validate(model, data, "y", types={"who": "discrete"}, groups="who")
    assert found["accuracy"].gain <= 0
    assert "200 rows in 20 groups" in found.method


def test_sequences_stay_whole():
    data = (
        ss.sample(HMM, 15, sequences=8, seed=0)
        .filter(pl.col("time") != 4)
        .sample(fraction=1, shuffle=True, seed=0)
    )
    order, logs, right = {"sequence": "sequence", "time": "time"}, [], []
    model = HMM.without_cpds()
    for train, test in ss.split(data, folds=2, stratify="x", **order):
        fitted = ss.fit(model, train, **order)
        logs += list(ss.log_likelihood(fitted, test, **order))
        right += list(ss.predict(fitted, test, "x", **order)["x"] == test["x"].cast(pl.String))
    for found in (
        ss.validate(model, data, "x", folds=2, **order),
        ss.validate(ss.fit(model, data, **order), data, "x", folds=2),
        ss.validate(lambda rows: ss.fit(model, rows, **order), data, "x", folds=2, **order),
    ):
        assert found["log_likelihood"].held_out == pytest.approx(np.mean(logs))
        assert found["accuracy"].held_out == pytest.approx(np.mean(right))


def test_one_sequence_is_scored_after_its_past():
    data, model = ss.sample(HMM, 90, seed=0), HMM.without_cpds()
    found = ss.validate(model, data, folds=2)
    logs = [ss.log_likelihood(ss.fit(model, data[:n]), data)[n : n + 30].mean() for n in (30, 60)]
    assert found.folds["held_out"].to_list() == pytest.approx(logs)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("y -> a", {}, "the word 'learn'"),
        (MODEL, {"target": "z"}, "no column 'z'"),
        (MODEL, {"target": "x"}, "no variable 'x'"),
        (MODEL, {"target": "y", "hidden": {"y": 2}, "max_iter": 1}, "is hidden"),
        (MODEL, {"priors": 1}, "Did you mean 'prior'"),
        (MODEL, {"folds": 3, "test": 0.2}, "not both"),
        (MODEL, {"folds": 21}, "too many for 20 rows"),
        (MODEL, {"test": 2}, "between 0 and 1"),
        (MODEL, {"test": {"y": ["no"], "a": ["on"]}}, "test table has no column 'b'"),
        (MODEL, {"sequence": "b"}, "for a DynamicNetwork"),
        (MODEL, {"refit": False}, "no table for"),
        (MODEL, {"refit": False, "folds": 2}, "in no folds"),
        ("learn", {"refit": False}, "needs a network"),
        (lambda rows: None, {}, "must return a fitted network"),
        (lambda rows: MODEL, {}, "no table for"),
        (lambda rows: None, {"prior": 1}, "must take a table and 'prior'"),
        (lambda rows: HMM, {}, "sequence= or time="),
    ],
)
def test_mistakes(model, options, message):
    with pytest.raises(ss.Error, match=message):
        ss.validate(model, table(20), **options)


def test_sequences_with_interventions_are_refused():
    data = ss.sample(HMM, 12, seed=0).with_columns(set=pl.Series(["x", None] * 6))
    with pytest.raises(ss.ModelError, match="can be fitted, but not scored"):
        ss.validate(HMM, data, folds=2, interventions="set")


def test_a_model_that_is_right_but_too_sure_is_told_so():
    y = np.arange(200) % 2
    clue = y ^ (np.random.default_rng(0).random(200) < 0.15)
    data = {"y": y} | {f"copy{i}": clue for i in range(8)}
    found = ss.validate(
        ss.BayesianNetwork({name: ["y"] for name in data if name != "y"}), data, "y"
    )
    assert found["accuracy"].held_out == pytest.approx((clue == y).mean())
    assert "too sure when it is wrong" in found.verdict()


def test_whole_weights_that_might_be_a_surveys_are_noted():
    model, data = ss.BayesianNetwork("a"), {"a": [0, 1] * 5, "n": np.arange(100, 110)}
    assert "survey weights" in ss.validate(model, data, weights="n").notes[0]
    assert not ss.validate(model, data, weights="n", test=data).notes
    assert not ss.validate(model, data | {"n": data["n"] / 104.5}, weights="n").notes
