"""Estimators for scikit-learn. All take blanks, and keep the fitted network as `model_`."""

from importlib.util import find_spec

if find_spec("sklearn") is None:
    raise ImportError('sepset.sklearn needs scikit-learn: pip install ".[sklearn]"', name="sklearn")

from sepset.sklearn.categorical import CategoricalNB
from sepset.sklearn.classifiers import NaiveBayes, NetworkClassifier, TANClassifier
from sepset.sklearn.counts import BernoulliNB, MultinomialNB
from sepset.sklearn.gaussian import GaussianNB
from sepset.sklearn.imputer import NetworkImputer
from sepset.sklearn.latent import LatentClasses

__all__ = [
    "BernoulliNB",
    "CategoricalNB",
    "GaussianNB",
    "LatentClasses",
    "MultinomialNB",
    "NaiveBayes",
    "NetworkClassifier",
    "NetworkImputer",
    "TANClassifier",
]
