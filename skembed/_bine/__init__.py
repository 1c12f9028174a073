"""BiNE: embeddings of the rows and columns of a biadjacency matrix."""

from skembed._bine.estimator import BiNE

__all__ = ["BiNE"]
