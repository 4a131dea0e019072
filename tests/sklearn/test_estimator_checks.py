"""scikit-learn's own checks, with none excused."""

import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

import sepset.sklearn as estimators


@pytest.mark.filterwarnings("ignore:.*none of its categories")
@parametrize_with_checks([getattr(estimators, name)() for name in estimators.__all__])
def test_check(estimator, check):
    check(estimator)
