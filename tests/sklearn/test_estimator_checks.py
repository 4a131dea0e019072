"""scikit-learn's own checks, with none excused."""

from sklearn.utils.estimator_checks import parametrize_with_checks

import sepset.sklearn as estimators


@parametrize_with_checks([getattr(estimators, name)() for name in estimators.__all__])
def test_check(estimator, check):
    check(estimator)
