"""The estimators that fit a whole network, on mixed tables with blanks."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline

import sepset as ss
from sepset.sklearn import (
    CategoricalNB,
    LatentClasses,
    NaiveBayes,
    NetworkClassifier,
    NetworkImputer,
    TANClassifier,
)
from tests.oracle import shared

CLASSIFIERS = [NaiveBayes, TANClassifier, NetworkClassifier]


def fruit(rows=300, blanks=0.1):
    """Only `colour` and `firm` together tell much about `ripe`, and `grams` tells a little."""
    random = np.random.default_rng(0)
    red, firm = random.random((2, rows)) < 0.5
    ripe = red ^ firm ^ (random.random(rows) < 0.03)
    X = pd.DataFrame(
        {
            "colour": pd.Categorical(np.where(red, "red", "green")),
            "firm": np.where(firm, "yes", "no"),
            "grams": random.normal(100 + 3 * ripe, 5),
            "tag": [f"no. {row}" for row in range(rows)],
        }
    )
    y = pd.Series(np.where(ripe, "yes", "no"), name="ripe")
    return X.mask(random.random(X.shape) < blanks), y


def survey(rows=400):
    random = np.random.default_rng(1)
    kind = random.choice(3, rows, p=[0.5, 0.3, 0.2])
    answers = np.where(random.random((6, rows)) < 0.85, kind, random.integers(3, size=(6, rows)))
    X = pd.DataFrame(np.array(list("abc"))[answers.T]).add_prefix("q")
    X["age"] = random.normal(30 + 10 * kind, 5)
    return X, X.mask(random.random(X.shape) < 0.1), kind


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_classifiers_answer_as_their_models_do(kind):
    X, y = fruit()
    fitted = pickle.loads(pickle.dumps(kind().fit(X, y)))
    assert list(fitted.types_.values()) == ["discrete", "discrete", "continuous", "ignored"]
    assert fitted.model_.report.rows == len(X)
    expected = ss.predict(fitted.model_, X, "ripe")
    assert_allclose(fitted.predict_proba(X), expected[["ripe=no", "ripe=yes"]])
    assert_array_equal(fitted.predict(X), expected["ripe"])
    new, blank = X.assign(firm="rather"), X.assign(firm=None)
    assert_allclose(fitted.predict_proba(new), fitted.predict_proba(blank))


def test_every_kind_of_table_gives_the_same_answers():
    X, y = fruit()
    expected = NaiveBayes().fit(X, y).predict_proba(X)
    cells = np.where(X.isna(), None, X.to_numpy(object))
    polars = pl.DataFrame(dict(zip(X.columns, cells.T.tolist(), strict=True)))
    named = X.convert_dtypes().rename_axis("ripe")
    for each in (polars, named, cells, cells.tolist(), np.where(X.isna(), pd.NA, cells)):
        assert_allclose(NaiveBayes().fit(each, y).predict_proba(each), expected)


def test_arcs_among_the_columns_find_what_naive_bayes_cannot():
    X, y = fruit(blanks=0.02)
    naive, tree, network = (cross_val_score(kind(), X, y, cv=2).mean() for kind in CLASSIFIERS)
    assert naive < 0.75
    assert min(tree, network) > 0.9


def test_numbers_are_binned_when_asked_or_spiky_or_many():
    X, y = fruit(10_000, blanks=0)
    spiky = X[:300].assign(grams=X.grams.clip(lower=102))
    assert NaiveBayes().fit(spiky, y[:300]).model_.report.types["grams"] == "binned"
    for options, rows, kind in [
        ({}, 10_000, "binned"),
        ({}, 300, "continuous"),
        ({"numbers": "bins"}, 300, "binned"),
        ({"numbers": "gaussian"}, 10_000, "continuous"),
        ({"types": {"grams": "continuous"}}, 10_000, "continuous"),
    ]:
        assert NaiveBayes(**options).fit(X[:rows], y[:rows]).model_.report.types["grams"] == kind
    assert "firm" not in NaiveBayes(types={"firm": "ignored"}).fit(X, y).model_.variables


def test_a_given_structure_is_kept():
    X, y = fruit()
    fitted = NetworkClassifier("colour, firm, grams -> ripe").fit(X, y)
    assert fitted.model_.parents("ripe") == ("colour", "firm", "grams")
    assert fitted.score(X, y) > 0.8
    declared = ss.BayesianNetwork(
        "colour, firm -> y -> grams", {"y": ["yes", "rotten", "no"], "grams": ss.Bins([100])}
    )
    fitted = clone(NetworkClassifier(declared, target="y")).fit(X, y)
    assert fitted.model_.states("grams") == ("<100", ">=100")
    assert_allclose(fitted.predict_proba(X).sum(axis=1), 1)
    assert fitted.score(X, y) > 0.8


def test_the_search_obeys_its_options():
    X, y = fruit(blanks=0)
    assert NetworkClassifier().fit(X, y).model_.children("ripe") == ("colour", "firm", "grams")
    model = NetworkClassifier(require="firm -> ripe", forbid=[("ripe", "grams")]).fit(X, y).model_
    assert ("firm", "ripe") in model.arcs
    assert "ripe" not in model.parents("grams")
    X["noise"] = np.arange(len(X)) % 3
    assert not NetworkClassifier(augment=False).fit(X, y).model_.parents("noise")


@pytest.mark.parametrize("labels", [[True, False], [2.0, 10.0], ["?", ""], ["b10", "b9"]])
def test_labels_come_back_as_they_went_in(labels):
    X, y = pd.DataFrame({"class": list("ab") * 10}), np.array(labels * 10)
    assert_array_equal(NaiveBayes().fit(X, y).predict(X), y)


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (NaiveBayes(numbers="binned"), "numbers= is one of"),
        (NaiveBayes(types={"gram": "count"}), "Did you mean 'grams'"),
        (NaiveBayes(types={"firm": "continuous"}), "'firm' has '.*' in row"),
        (NaiveBayes(types=dict.fromkeys(["colour", "firm", "grams"], "ignored")), "Every column"),
        (NetworkClassifier("firm -> colour"), "no variable 'ripe'"),
        (NetworkClassifier("ripe -> color"), "Did you mean 'colour'"),
        (NetworkClassifier(target="firm"), "X has such a column"),
        (LatentClasses("many"), "n_components"),
    ],
)
def test_bad_options_are_named(estimator, message):
    with pytest.raises(ss.Error, match=message):
        estimator.fit(*fruit(60))


def test_text_among_numbers_is_no_blank():
    X, y = fruit(60)
    with pytest.raises(ss.DataError, match=r"'grams' has 'heavy' in row 1 .*1e140\.$"):
        NaiveBayes().fit(X, y).predict(X.assign(grams="heavy"))


def test_a_column_of_another_type_does_not_pass_for_blanks_unnoticed():
    flags, y = np.array([[True], [False]] * 10), [1, 0] * 10
    for kind in (NaiveBayes, CategoricalNB):
        assert kind().fit(flags, y).score(flags.astype(float), y) == 1
        assert kind().fit(flags * 1, y).score(pd.DataFrame(flags), y) == 1
        with pytest.warns(UserWarning, match="none of its categories"):
            kind().fit(flags * 1, y).predict([["yes"], ["no"]])
        with pytest.raises(ss.DataError, match="infinite"):
            kind().fit(np.where(flags, np.inf, 0), y)


def test_latent_classes_find_the_clusters_and_their_number():
    _, X, kind = survey()
    fitted = LatentClasses("auto", n_init=4).fit(X)
    assert fitted.n_components_ == 3
    assert_allclose(fitted.weights_, [0.5, 0.3, 0.2], atol=0.06)
    assert adjusted_rand_score(kind, fitted.predict(X)) > 0.9
    assert fitted.bic(X) == pytest.approx(-2 * fitted.model_.report.bic)
    assert fitted.score(X) * len(X) == pytest.approx(fitted.model_.report.log_likelihood)
    assert fitted.aic(X) < fitted.bic(X) < LatentClasses(2, n_init=4).fit(X).bic(X)


def test_latent_classes_repeat_themselves_and_can_be_tuned():
    _, X, _ = survey()
    one, other = (LatentClasses(4, n_init=1, max_iter=9, random_state=7).fit(X) for _ in range(2))
    assert_array_equal(one.predict_proba(X), other.predict_proba(X))
    search = GridSearchCV(LatentClasses(n_init=2), {"n_components": [1, 2, 3]}, cv=2).fit(X)
    assert search.best_params_ == {"n_components": 3}


def test_the_imputer_uses_the_rest_of_the_row():
    whole, X, _ = survey()
    filled, blank = NetworkImputer().fit_transform(X), X.isna()
    pd.testing.assert_frame_equal(filled.mask(blank), X)
    assert not filled.isna().any(axis=None)
    assert (filled == whole).to_numpy()[:, :6][blank.to_numpy()[:, :6]].mean() > 0.75
    assert (filled.age - whole.age)[blank.age].std() < 0.75 * whole.age.std()


def test_the_imputer_gives_a_mostly_zero_number_its_zero():
    X = np.maximum(np.random.default_rng(4).normal(-1, 1, (300, 1)), 0)
    assert NetworkImputer().fit(X).transform([[np.nan]]).item() == 0


@pytest.fixture(scope="module")
def typed():
    random = np.random.default_rng(2)
    high = random.random(200) < 0.5
    X = pd.DataFrame(
        {
            "key": pd.array(np.where(high, "high", "low"), "string"),
            "grade": pd.Categorical(np.where(high, "a", "b"), ["b", "a"], ordered=True),
            "flag": pd.array(high, "boolean"),
            "half": np.where(high, 1.5, 0.5).astype(np.float32),
            "count": pd.array(random.integers(100, size=200) + 1000 * high, "Int32"),
            "empty": np.nan,
        },
        index=np.arange(200)[::-1],
    )
    return X, NetworkImputer().fit(X)


def test_the_imputer_keeps_types_and_new_categories(typed):
    whole, fitted = typed
    X = whole.mask(np.eye(200, 6, dtype=bool))
    X.iloc[9, 0] = "new"
    before, filled = X.copy(), fitted.transform(X)
    pd.testing.assert_frame_equal(X, before)
    pd.testing.assert_frame_equal(filled.mask(X.isna()), X)
    pd.testing.assert_frame_equal(filled.iloc[:9, :4], whole.iloc[:9, :4])
    assert abs(filled["count"].iloc[4] - whole["count"].iloc[4]) < 100
    assert filled["empty"].isna().all()
    polars = pl.from_pandas(X).with_columns(pl.col("grade").cast(pl.Enum(["b", "a"])))
    assert fitted.transform(polars).schema == polars.schema
    assert fitted.transform(polars).rows() == pl.from_pandas(filled).rows()


def test_the_imputer_fills_one_row_whose_blanks_have_no_type(typed):
    row = dict.fromkeys(typed[0].columns) | {"key": "high", "flag": np.nan}
    for table in (pd.DataFrame([row]), pl.DataFrame([row])):
        filled = typed[1].transform(table)
        assert [filled[name][0] for name in ("grade", "flag", "half")] == ["a", True, 1.5]
        assert 1000 < filled["count"][0] < 1100


def test_the_imputer_on_arrays_and_in_a_pipeline():
    texts = np.array([["a", "long"], ["b", "c"]] * 20)
    filled = NetworkImputer().fit(texts).transform(np.array([["a", "?"]]))
    assert filled.tolist() == [["a", "long"]]
    random = np.random.default_rng(3)
    X = random.normal(size=(200, 1)) + random.normal(size=(200, 3)) / 4
    y = X.sum(axis=1) > 0
    X[::5, 0] = np.nan
    assert make_pipeline(NetworkImputer(), LogisticRegression()).fit(X, y).score(X, y) > 0.9
    binned = NetworkImputer(types={"x0": ss.Bins(quantiles=3)}).set_output(transform="polars")
    filled = binned.fit_transform(X)
    assert filled.columns == list(binned.get_feature_names_out()) == ["x0", "x1", "x2"]
    assert set(filled["x0"][::5]) <= set(binned.model_.states("x0").typical)


@pytest.mark.parametrize(("kind", "least"), list(zip(CLASSIFIERS, [0.88, 0.92, 0.92], strict=True)))
def test_votes(kind, least):
    votes = pd.read_csv(shared("tables/votes.csv"))
    folds = StratifiedKFold(2, shuffle=True, random_state=0)
    assert (
        cross_val_score(kind(), votes.drop(columns="Class"), votes.Class, cv=folds).mean() > least
    )


def test_without_scikit_learn_there_is_a_hint():
    code = "import sys; sys.modules['sklearn'] = None; import sepset; import sepset.sklearn"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stderr.splitlines()[-1].endswith('needs scikit-learn: pip install ".[sklearn]"')


@pytest.mark.parametrize("estimator", [CategoricalNB, *CLASSIFIERS])
@pytest.mark.parametrize("kinds", [("f4", "f8"), ("f8", "f4")])
@pytest.mark.parametrize("table", [np.asarray, pd.DataFrame, pl.DataFrame])
def test_fractions_are_the_same_categories_in_either_precision(estimator, kinds, table):
    y = np.arange(60) % 3
    X = np.array([[0.5], [0.1], [1 / 3]])[y]
    first, second = (table(X.astype(kind)) for kind in kinds)
    fitted = estimator().fit(first, y)
    assert_array_equal(fitted.predict_proba(second), fitted.predict_proba(first))
    assert_array_equal(fitted.predict(second), y)
    if estimator is CategoricalNB:
        assert_array_equal(fitted.partial_fit(second, y).category_count_[0].sum(axis=0), [40] * 3)


def test_fractions_that_only_round_alike_stay_apart():
    fitted = CategoricalNB().fit([[0.1], [0.7]], [0, 1])
    assert_allclose(fitted.predict_proba([[0.1 + 1e-12]]), [[0.5, 0.5]])


def test_survey_weights_do_not_make_categories_of_identifiers():
    y = np.arange(1200) % 2
    X = pd.DataFrame({"name": [f"case {i}" for i in range(1200)], "clue": y})
    assert NaiveBayes().fit(X, y, np.full(1200, 350)).types_["name"] == "ignored"
