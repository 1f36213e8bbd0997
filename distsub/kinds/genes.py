"""Seeded proportions for procedural samples."""

import numpy as np

#: A member may stray past the ends of a range by this share of it, so that a family at one end still varies.
_OVERSHOOT = 0.1


class Genes:
    """Draws that a family shares, each nudged for one member. The same arguments give the same draws anywhere."""

    def __init__(self, seed: int, family: int, member: int, spread: float) -> None:
        self.family = np.random.default_rng([seed, family])
        self.sample = np.random.default_rng([seed, family, member + 1])
        self.spread = spread

    def __call__(self, low: float, high: float) -> float:
        """The next proportion, from about `low` to about `high`."""
        share = self.family.random() + self.spread * self.sample.standard_normal()
        share = min(max(share, -_OVERSHOOT), 1 + _OVERSHOOT)
        return low + (high - low) * share
