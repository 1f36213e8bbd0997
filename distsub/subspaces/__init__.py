"""Subspaces fitted on streams of row blocks, in memory that does not grow with the number of rows."""
