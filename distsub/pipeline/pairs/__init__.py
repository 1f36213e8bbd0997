"""All pairs of models, cut into tiles, and kept as a matrix or as lists of the nearest."""
