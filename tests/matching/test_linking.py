import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from distsub.matching.linking import linked_sets


def scattered(seed, count=600):
    """Clumps from far tighter than a link to far looser. Most second readings of a key repeat the first."""
    rng = np.random.default_rng(seed)
    clumps = rng.integers(60, size=count)
    spreads = np.geomspace(0.02, 3, 60)[clumps, None, None]
    keys = rng.normal(size=(60, 1, 3))[clumps] * 2 + spreads * rng.normal(size=(count, 2, 3)) / 2
    keys[100:, 1] = keys[100:, 0]
    signatures = rng.normal(size=(60, 1, 40))[clumps] / 4 + spreads * rng.normal(size=(count, 2, 40)) / 9
    return keys, signatures.astype(np.float32)


def gaps(keys, signatures):
    def least(readings, metric):
        flat = readings.reshape(2 * len(readings), -1)
        return cdist(flat, flat, metric).reshape(len(readings), 2, -1, 2).min((1, 3))

    return np.maximum(least(keys, "chebyshev"), least(signatures, "euclidean"))


def together(sets, count):
    numbers = -1 - np.arange(count)
    for number, members in enumerate(sets):
        numbers[members] = number
    return numbers[:, None] == numbers


def connected(links):
    numbers = connected_components(links)[1]
    return numbers[:, None] == numbers


@pytest.mark.parametrize("seed", range(4))
def test_every_close_pair_is_in_one_set_and_no_set_is_wider_than_its_slack(seed):
    keys, signatures = scattered(seed)
    apart = gaps(keys, signatures)
    found = together(linked_sets(keys, signatures), 600)
    assert found[apart <= 1].all()
    assert connected(apart <= 1.26)[found].all()
    assert 2000 < (apart <= 1).sum() < (apart <= 1.26).sum() < 20_000

    sides = (np.arange(600) >= 250).astype(int)
    is_across = sides[:, None] != sides
    found = together(linked_sets(keys, signatures, sides, wide=True), 600)
    assert found[(apart <= 1) & is_across].all()
    assert connected(np.where(is_across, apart <= 1.26, apart <= 0.25))[found].all()


@pytest.mark.parametrize("count", [0, 1, 2, 17, 100_000])
def test_a_crowd_of_copies_is_one_set_without_its_pairs_being_listed(count):
    sets = linked_sets(np.ones((count, 2, 3)), np.ones((count, 2, 40), np.float32))
    assert [len(members) for members in sets] == [count] * (count > 1)
