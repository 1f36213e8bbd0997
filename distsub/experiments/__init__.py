"""Verbs that repeat the pipeline to measure it, and the synthetic galleries that they use."""
