"""Stochastic gradient descent, its samplers, and the spectral initialization.

The modules operate on arrays, and do not depend on the estimators.
"""
