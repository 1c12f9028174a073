"""Graph file readers, and model serialization."""
