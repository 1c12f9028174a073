"""Transformers that map columns of node ids to features of a graph given as a parameter."""

from skembed._features.link_features import LinkFeatures
from skembed._features.node_features import NodeFeatures

__all__ = ["LinkFeatures", "NodeFeatures"]
