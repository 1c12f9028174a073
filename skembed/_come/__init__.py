"""ComE: joint node embedding and community detection with a Gaussian mixture."""

from skembed._come.estimator import ComE

__all__ = ["ComE"]
