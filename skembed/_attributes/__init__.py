"""Node attributes: their encoding as vectors, and their fusion with the graph embedding."""
