"""Seeded proportions for procedural samples."""

import numpy as np


class Genes:
    """Draws that a family shares, each nudged for one member. The same arguments give the same draws anywhere."""

    def __init__(self, seed: int, family: int, member: int, spread: float) -> None:
        self.family = np.random.default_rng([seed, family])
        self.sample = np.random.default_rng([seed, family, member + 1])
        self.spread = spread

    def __call__(self, low: float, high: float) -> float:
        share = self.family.random() + self.spread * self.sample.standard_normal()
        return low + (high - low) * min(max(share, -0.1), 1.1)
