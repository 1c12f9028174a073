"""Community detection, and the assignment of rows to communities."""
