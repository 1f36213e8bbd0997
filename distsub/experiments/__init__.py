"""Verbs that are built from other verbs, to measure them, and the synthetic galleries that they use."""
