"""Plots of fitted models. Each function draws on a matplotlib Axes and returns it."""

from skembed.plot._bipartite import bipartite
from skembed.plot._communities import communities
from skembed.plot._loss import loss_curve

__all__ = ["bipartite", "communities", "loss_curve"]
