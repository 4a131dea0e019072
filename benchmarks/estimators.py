"""The naive Bayes estimators beside scikit-learn's, at equal settings and with equal answers."""

import numpy as np
from scipy import sparse

from benchmarks.harness import agree, peer, show, timed

_DENSE = ((150, 4, 3), (2_000, 784, 10), (500_000, 30, 3))
_SPARSE = ((500, 2_000, 2), (200_000, 50_000, 2), (100_000, 50_000, 20))


def gaussian_bayes():
    for rows, columns, classes in _DENSE:
        random = np.random.default_rng(0)
        y = random.integers(classes, size=rows)
        _compare("GaussianNB", random.normal(size=(rows, columns)) + y[:, None] / columns, y)


def categorical_bayes():
    for rows, columns, classes in _DENSE:
        random = np.random.default_rng(0)
        y = random.integers(classes, size=rows)
        _compare("CategoricalNB", random.binomial(4, 0.4 + y[:, None] / 100, (rows, columns)), y)


def text_bayes(length=50):
    """Word counts as `CountVectorizer` gives them, with a few words far commoner than the rest."""
    for rows, words, classes in _SPARSE:
        random = np.random.default_rng(0)
        y, row = random.integers(classes, size=rows), np.arange(rows).repeat(length)
        word = ((words ** random.random(len(row))).astype(np.int64) + y[row]) % words
        X = sparse.csr_matrix((np.ones(len(row), np.int64), (row, word)), (rows, words))
        _compare("MultinomialNB", X, y)
        _compare("BernoulliNB", X, y)


def _compare(name, X, y):
    if not (theirs := peer("sklearn.naive_bayes")):
        return
    kinds = getattr(peer("sepset.sklearn"), name), getattr(theirs, name)
    fitted = [kind().fit(X, y) for kind in kinds]
    agree(*(each.predict_proba(X) for each in fitted), 1e-9)
    title = f"{name}, {X.shape[0]:,} x {X.shape[1]:,}, {y.max() + 1} classes"
    fits = [timed(lambda _, kind=kind: kind().fit(X, y))[0] for kind in kinds]
    show(f"{title}, fit", fits[0], **{"scikit-learn": fits[1]})
    answers = [timed(lambda _, each=each: each.predict_proba(X))[0] for each in fitted]
    show(f"{title}, proba", answers[0], **{"scikit-learn": answers[1]})
