"""The four estimators that have scikit-learn's names, against its own and against `model_`."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import naive_bayes as theirs
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.pipeline import make_pipeline

import sepset as ss
import sepset.sklearn as ours
from sepset.sklearn import categorical, counts, gaussian
from tests.oracle import shared

NAMES = ["BernoulliNB", "CategoricalNB", "GaussianNB", "MultinomialNB"]
LEARNED = [
    "class_count_", "class_log_prior_", "class_prior_", "feature_count_", "feature_log_prob_",
    "category_count_", "n_categories_", "theta_", "var_", "epsilon_",
]  # fmt: skip


def table(rows=120, blanks=0.0):
    random = np.random.default_rng(0)
    y = random.integers(5, size=rows)
    X = random.binomial([1, 2, 3, 4, 5, 6], 0.2 + y[:, None] / 10).astype(float)
    X[random.random(X.shape) < blanks] = np.nan
    return X, np.array(list("edcba"))[y], random.uniform(0, 3, rows) * (np.arange(rows) % 9 > 0)


def assert_same(one, other, X):
    for method in ("predict_proba", "predict_log_proba", "predict_joint_log_proba"):
        assert_allclose(getattr(one, method)(X), getattr(other, method)(X), 1e-9, 1e-9)
    assert_array_equal(one.predict(X), other.predict(X))
    for name in (each for each in LEARNED if hasattr(other, each)):
        found = [getattr(each, name) for each in (one, other)]
        assert_allclose(*(np.hstack(v) if isinstance(v, list) else v for v in found), 1e-9, 1e-12)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {}) for name in NAMES),
        ("BernoulliNB", {"alpha": 0.2, "binarize": 1.5, "fit_prior": False}),
        ("CategoricalNB", {"alpha": 3, "min_categories": 5, "class_prior": [0.2] * 5}),
        ("CategoricalNB", {"min_categories": [2, 300, 1, 9, 9, 9]}),
        ("CategoricalNB", {"alpha": 0, "force_alpha": False}),
        ("GaussianNB", {"priors": [0.1, 0.2, 0.3, 0.2, 0.2], "var_smoothing": 0.3}),
        ("MultinomialNB", {"alpha": np.arange(1, 7) / 4, "class_prior": [0.6] + [0.1] * 4}),
    ],
)
@pytest.mark.filterwarnings("ignore:alpha too small")
def test_answers_equal_those_of_scikit_learn(name, options, weighted):
    X, y, weights = table()
    fitted = [
        getattr(each, name)(**options).fit(X, y, weights if weighted else None)
        for each in (ours, theirs)
    ]
    assert_same(*fitted, X)


@pytest.mark.parametrize("name", NAMES)
def test_partial_fit_ends_where_fit_does(name):
    X, y, weights = table(blanks=0.1)
    # The early batches lack classes and categories.
    order, stepwise = np.lexsort([np.nansum(X, axis=1), y]), getattr(ours, name)()
    for rows in np.array_split(order, 7):
        stepwise.partial_fit(X[rows], y[rows], list("edcba"), weights[rows])
        assert stepwise.model_.states("class") == tuple("abcde")
        assert np.isfinite(stepwise.predict_proba(X)).all()
    assert_same(stepwise, getattr(ours, name)().fit(X, y, weights), X)


@pytest.mark.parametrize("name", ["BernoulliNB", "CategoricalNB", "GaussianNB"])
def test_blanks_are_summed_over_as_in_the_core(name):
    X, y, weights = table(blanks=0.2)
    X = np.minimum(X, 1) if name == "BernoulliNB" else X
    data = pd.DataFrame(X).add_prefix("x").assign(**{"class": y, "w": weights})
    options, prior = ({"var_smoothing": 0}, 0) if name == "GaussianNB" else ({}, 1)
    fitted = getattr(ours, name)(**options).fit(X, y, weights)
    priors = dict.fromkeys(fitted.model_.variables, prior) | {"class": 0}
    core = ss.fit(fitted.model_.without_cpds(), data, priors, weights="w", tol=1e-11)
    for model in (fitted.model_, core):
        expected = ss.predict(model, data, "class").iloc[:, 1:]
        assert_allclose(fitted.predict_proba(X), expected, atol=1e-4 if model is core else 1e-12)


def test_a_blank_count_is_zero_and_the_model_is_that_of_one_token():
    X, y, _ = table(blanks=0.2)
    fitted = ours.MultinomialNB().fit(X, y)
    assert_same(fitted, theirs.MultinomialNB().fit(np.nan_to_num(X), y), np.eye(6))
    answer = ss.query(fitted.model_, "class", {"token": "x2"})
    assert_allclose(fitted.predict_proba([[np.nan, 0, 1, 0, 0, 0]])[0], answer.probabilities)


@pytest.mark.parametrize("name", ["BernoulliNB", "MultinomialNB"])
@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_matrix])
def test_sparse_equals_dense(name, kind):
    X, y, weights = table(blanks=0.1)
    one, other = (getattr(ours, name)().fit(each, y, weights) for each in (kind(X), X))
    assert_allclose(one.predict_proba(kind(X)), other.predict_proba(X))


@pytest.mark.parametrize("name", ["BernoulliNB", "MultinomialNB"])
def test_sparse_stays_sparse(name):
    X, y = sparse.eye_array(200_000, format="csr"), np.arange(200_000) % 2  # 320 GB if dense.
    assert_array_equal(getattr(ours, name)().fit(X, y).predict(X), y)


@pytest.mark.parametrize("name", NAMES)
def test_pieces_add_up(name, monkeypatch):
    X, y, weights = table(5000, blanks=0.001)
    whole = getattr(ours, name)().fit(X, y, weights)
    expected = whole.predict_proba(X)
    for module in (counts, categorical, gaussian):
        monkeypatch.setattr(module, "_CELLS_AT_ONCE", 5000)
    for each in (X, sparse.csr_array(X))[: 1 + whole.__sklearn_tags__().input_tags.sparse]:
        assert_allclose(getattr(ours, name)().fit(each, y, weights).predict_proba(each), expected)


@pytest.mark.parametrize("name", NAMES)
def test_every_kind_of_table_gives_the_same_answers(name):
    X, y, _ = table(blanks=0.1)
    expected = getattr(ours, name)().fit(X, y).predict_proba(X)
    tables = [
        pd.DataFrame(X),
        pd.DataFrame(X).add_prefix("q").astype("Int64"),
        pl.DataFrame(X).fill_nan(None).cast(pl.Int32),
        np.where(np.isnan(X), pd.NA, X),
        np.where(np.isnan(X), None, X).tolist(),
        pd.DataFrame(X).astype(pd.SparseDtype(float, 0)),
        np.asfortranarray(X, np.float16),
    ]
    for each in tables:
        assert_allclose(getattr(ours, name)().fit(each, y).predict_proba(each), expected)


def test_labels_are_categories_and_new_ones_are_blanks():
    X = pd.DataFrame({"colour": ["red", "blue", None, "red"], "size": [-1, 0.5, 0.5, np.nan]})
    X["shape"] = pd.Categorical(["flat"] * 4, ["round", "flat"])
    fitted = ours.CategoricalNB().fit(X, pd.Series([1, 0, 0, 1], name="ripe"))
    assert fitted.categories_ == [("blue", "red"), ("-1", "0.5"), ("round", "flat")]
    assert fitted.model_.cpd("colour").row(1)["red"] == pytest.approx(3 / 4)
    new, blank = X.assign(colour="green"), X.assign(colour=None)
    assert_allclose(fitted.predict_proba(new), fitted.predict_proba(blank))
    fitted.partial_fit(new, [0, 0, 0, 0])
    assert fitted.model_.states("colour") == ("blue", "red", "green")
    assert fitted.model_.cpd("colour").row(0)["green"] == pytest.approx(5 / 8)


@pytest.mark.parametrize("code", [2, 255, 1000, -1, 0.5])
def test_a_code_beyond_those_of_training_is_a_blank(code):
    fitted = ours.CategoricalNB().fit([[0, 1], [1, 0], [1, 1]], [0, 1, 1])
    assert_allclose(*fitted.predict_proba([[code, 1], [np.nan, 1]]))


@pytest.mark.parametrize("name", ["BernoulliNB", "CategoricalNB", "MultinomialNB"])
def test_no_smoothing_gives_zeros_and_never_nan(name):
    fitted = getattr(ours, name)(alpha=0).fit([[1, 0], [0, 1]], ["a", "b"])
    assert_array_equal(fitted.predict_proba([[1, 0], [0, 1]]), np.eye(2))
    with pytest.raises(ss.ImpossibleEvidence, match="row 2"):
        fitted.predict([[1, 0], [1, 1]])


def test_constant_empty_and_distant_numbers():
    X, y, _ = table()
    expected = ours.GaussianNB().fit(X, y).predict_proba(X)
    wider = np.column_stack([X + 1e8, np.full(len(X), np.nan)])
    assert_allclose(ours.GaussianNB().fit(wider, y).predict_proba(wider), expected, atol=1e-6)
    constant = ours.GaussianNB().fit(np.ones((4, 2)), [0, 1, 1, 1])
    assert_allclose(constant.predict_proba([[1, 2]]), [[0.25, 0.75]])


@pytest.mark.parametrize(
    ("estimator", "X", "y", "message"),
    [
        (ours.GaussianNB(), [[1.0], [np.inf]], [0, 1], "inf, which is not a number"),
        (ours.GaussianNB(), pd.DataFrame({"a": ["1", "x"]}), [0, 1], "'a' has 'x' in row 2"),
        (ours.GaussianNB(priors=[0.5, 0.6]), [[1], [2]], [0, 1], "sum to 1"),
        (ours.GaussianNB(), [[1], [2]], ["a", None], "y has blanks"),
        (ours.GaussianNB(), [[1], [2]], np.array(["a", 1], object), "mixes types"),
        (ours.GaussianNB(), [[1], [2]], [0], "2 rows, and y has 1"),
        (ours.MultinomialNB(alpha=-1), [[1], [2]], [0, 1], "alpha must be zero or more"),
        (ours.MultinomialNB(class_prior=[1]), [[1], [2]], [0, 1], "class_prior"),
        (ours.MultinomialNB(), [[np.nan], [-2]], [0, 1], "Negative values"),
        (ours.BernoulliNB(), sparse.csr_array([[np.inf], [1]]), [0, 1], "infinite"),
        (ours.BernoulliNB(binarize=None), [[1], [2]], [0, 1], "from 0 to 1"),
        (ours.CategoricalNB(min_categories=[2, 2]), [[1], [2]], [0, 1], "2 entries"),
    ],
)
def test_bad_input_is_named_and_leaves_no_fit(estimator, X, y, message):
    with pytest.raises(ss.Error, match=message):
        estimator.fit(X, y)
    with pytest.raises(NotFittedError):
        estimator.predict([[1]])


def test_partial_fit_keeps_to_its_classes():
    with pytest.raises(ss.ModelError, match="first call"):
        ours.GaussianNB().partial_fit([[1]], [0])
    fitted = ours.GaussianNB().partial_fit([[1]], [0], [0, 1])
    with pytest.raises(ss.DataError, match="y has 2"):
        fitted.partial_fit([[1]], [2])
    with pytest.raises(ss.ModelError, match="not the same"):
        fitted.partial_fit([[1]], [0], [0, 2])


@pytest.mark.parametrize("name", ["BernoulliNB", "MultinomialNB"])
def test_spam(name):
    messages = pd.read_csv(shared("sequences/sms_spam.csv"))
    train, test = messages[:4000], messages[4000:]
    one, other = (
        make_pipeline(CountVectorizer(), getattr(each, name)()).fit(train.text, train.type)
        for each in (ours, theirs)
    )
    assert_allclose(one.predict_proba(test.text), other.predict_proba(test.text), atol=1e-10)
    assert one.score(test.text, test.type) > 0.97
