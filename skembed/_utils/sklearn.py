"""The only imports from private scikit-learn modules."""

from sklearn.utils._param_validation import Interval, StrOptions, make_constraint, validate_params

__all__ = ["Interval", "StrOptions", "make_constraint", "validate_params"]
