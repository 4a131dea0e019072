import numpy as np
import polars as pl
import pytest

import sepset as ss

PLAIN = ss.BayesianNetwork("a; b; c; d; y")
RIGHT = ss.BayesianNetwork("a -> y; b; c; d")
DENSE = ss.BayesianNetwork("a, b, c, d -> y")


def table(size=300):
    random = np.random.default_rng(0)
    data = pl.DataFrame({name: random.integers(3, size=size) for name in "abcd"})
    return data.with_columns(y=(data["a"] > 0) ^ pl.Series(random.random(size) < 0.15))


def test_tune_validates_each_setting_on_the_same_folds_and_refits_the_best():
    grid = {"model": [RIGHT, DENSE], "prior": np.array([0.01, 1])}
    found = ss.tune(None, table(), grid, "y", folds=3, seed=2)
    settings = [(model, prior) for model in grid["model"] for prior in grid["prior"]]
    each = [ss.validate(m, table(), "y", folds=3, seed=2, prior=p)["log_loss"] for m, p in settings]
    assert found.table["held_out"].to_list() == [figure.held_out for figure in each]
    model, prior = settings[np.argmin([figure.held_out for figure in each])]
    assert found.best == {"model": model, "prior": prior}
    assert found.model == ss.fit(model, table(), prior)
    assert "model=a -> y" in repr(found)


def test_a_function_gets_the_options_of_several_grids():
    def make(rows, parents="a", prior=1):
        return ss.fit(ss.BayesianNetwork(f"{parents} -> y"), rows, prior)

    grids = [{"parents": ["b", "c"]}, {"prior": [2, ss.BDe(1e5)]}]
    found = ss.tune(make, table(), grids, "y", test=0.3, measure="accuracy", seed=None)
    assert found.best == {"prior": 2}
    assert found.table["parents"].to_list() == ["b", "c", "", ""]
    assert len({each["accuracy"].baseline for each in found.results}) == 1


def test_a_validation_curve_tells_underfitting_from_overfitting():
    curve = ss.validation_curve(None, table(), "model", [PLAIN, RIGHT, DENSE], prior=0.1)
    assert curve.table["fit"].to_list() == ["underfits", "best", "overfits"]
    assert "Underfitting, worse on both: model=no arcs." in curve.verdict


def test_learning_curves():
    data, options = table(), {"sizes": [1, 0.25], "folds": 3, "prior": 0.1}
    curves = [ss.learning_curve(model, data, "y", **options) for model in (PLAIN, RIGHT, DENSE)]
    assert [curve.table["fit"][-1] for curve in curves] == ["underfits", "good", "overfits"]
    assert "overfits" in repr(curves[2])
    small, whole = curves[1].results
    assert curves[1].table["rows"].to_list() == [50, 200]
    assert [model.report.rows for model in small.models] == [50] * 3
    assert small.folds["held_out_rows"].to_list() == whole.folds["held_out_rows"].to_list()
    assert whole.figures == ss.validate(RIGHT, data, "y", folds=3, prior=0.1).figures


def test_likelihoods_of_different_bins_are_not_compared():
    data = table().with_columns(x=pl.col("a") + np.random.default_rng(1).normal(0, 0.1, 300))
    grid = {"types": [{"x": ss.Bins(quantiles=count)} for count in (2, 6)]}
    with pytest.raises(ss.ModelError, match=r"'x', so their log_likelihood cannot be compared"):
        ss.tune(ss.BayesianNetwork("x -> y"), data, grid, folds=2)
    assert ss.tune(ss.BayesianNetwork("x -> y"), data, grid, "y").best["types"] == grid["types"][1]


@pytest.mark.parametrize(
    ("grid", "options", "message"),
    [
        ({"prior": 1}, {}, "needs a list of values"),
        ({"prior": []}, {}, "at least one value"),
        ([1, 2], {}, "A grid maps options"),
        ({"weights": ["a"]}, {}, "cannot be varied"),
        ({"prio": [1]}, {}, "Did you mean 'prior'"),
        ({"prior": [1]}, {"measure": "accuracy"}, "no measure 'accuracy'"),
    ],
)
def test_mistakes(grid, options, message):
    with pytest.raises(ss.Error, match=message):
        ss.tune(RIGHT, table(30), grid, **options)


def test_a_size_of_no_rows():
    with pytest.raises(ss.DataError, match=r"0\.001 of the training rows is none"):
        ss.learning_curve(RIGHT, table(30), sizes=[0.001])
