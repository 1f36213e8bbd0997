import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from distsub.arrays import unit
from distsub.geometry import poses
from distsub.matching.assignment import PoseMatcher, greedy
from distsub.matching.equivariant import EquivariantMatcher, flatten
from distsub.matching.plain import PlainMatcher


def table_6_1(matrix):
    left, cost = matrix.astype(float), 0.0
    for _ in range(48):
        row, column = divmod(left.argmin(), 48)
        cost += left[row, column]
        left[row], left[:, column] = np.inf, np.inf
    return cost / 48


@pytest.mark.parametrize(("count", "side"), [(1, 2), (17, 3), (50, 4)])
def test_the_equivariant_kernel_is_brute_force_over_48_poses(count, side):
    volumes = unit(np.random.default_rng(0).normal(size=(count, 2, side**3))).reshape(count, 2, side, side, side)
    blocks = poses.Orbits.of(poses.pose_volume, (side,) * 3).spectrum(volumes.reshape(2 * count, -1))
    features = flatten(blocks).reshape(count, 2, -1).astype(np.float32)
    found = EquivariantMatcher(tuple(block.shape[2] for block in blocks), 2).against(features)(features)
    posed = np.stack([poses.pose_volume(volumes, matrix) for matrix in poses.MATRICES])
    np.testing.assert_allclose(found, 1 - np.einsum("qfxyz,gtfxyz->qtfg", volumes, posed).max((2, 3)), atol=1e-6)
    assert np.array_equal(found, found.T)
    assert not found.diagonal().any()


@given(st.lists(st.integers(0, 5), min_size=10, max_size=10).filter(any))
def test_any_block_widths_give_the_float64_answer(widths):
    matcher = EquivariantMatcher(tuple(widths), 1)
    features = unit(np.random.default_rng(0).normal(size=(5, 1, np.dot(widths, poses.DEGREES))))
    found = matcher.against(features)(features[:1])[0]
    np.testing.assert_allclose(found, matcher.exact(features[[0] * 5], features), atol=1e-6)


def test_close_pairs_are_exact():
    matcher, features = EquivariantMatcher((600,) + (0,) * 9, 1), np.zeros((2, 1, 600))
    features[:, 0] = unit(np.random.default_rng(0).random(600))
    features[1] += 1e-4 * unit(np.random.default_rng(1).normal(size=600))
    assert matcher.against(features)(features)[0, 1] == pytest.approx(0.5e-8, rel=0.05)


@given(st.integers(0, 1000), st.sampled_from([3, 50, 10**6]))
def test_greedy_assignment_is_table_6_1_even_with_ties(seed, levels):
    matrix = np.random.default_rng(seed).integers(0, levels, (48, 48)) / levels
    assert greedy(matrix) == pytest.approx(table_6_1(matrix), abs=1e-6)


@pytest.mark.parametrize(("metric", "name"), [("cosine", "cosine"), ("l1", "cityblock"), ("l2", "euclidean")])
def test_pose_rules_match_scipy(metric, name):
    features = np.random.default_rng(0).normal(size=(9, 48, 11)).astype(np.float32)
    features = unit(features) if metric == "cosine" else features
    rules = {"assignment": table_6_1, "min": np.min, "optimal": lambda m: m[linear_sum_assignment(m)].mean()}
    for rule, reduce in rules.items():
        found = PoseMatcher(rule, metric, 11).against(features)(features)
        wanted = [[reduce(cdist(a, b, name)) for b in features] for a in features]
        np.testing.assert_allclose(found, wanted, rtol=1e-5, atol=1e-6)
        assert rule == "optimal" or np.array_equal(found, found.T)


@pytest.mark.slow
def test_pose_rules_match_the_oracle(oracle):
    features = unit(np.random.default_rng(0).normal(size=(12, 48, 100))).astype(np.float32)
    assigned, smallest = oracle.thesis.all_pairs(features)
    np.testing.assert_allclose(
        PoseMatcher("assignment", "cosine", 100).against(features)(features), assigned / 48, atol=1e-6
    )
    np.testing.assert_allclose(PoseMatcher("min", "cosine", 100).against(features)(features), smallest, atol=1e-6)


@pytest.mark.parametrize("width", [3, 51, 15000])
def test_plain_metrics_match_scipy(width):
    queries, targets = np.split(np.random.default_rng(0).normal(size=(40, width)).astype(np.float32), [5])
    names = {"cosine": "cosine", "l1": "cityblock", "l2": "euclidean", "squared": "sqeuclidean"}
    names["points"] = lambda a, b: np.linalg.norm((a - b).reshape(-1, 3), axis=1).sum()
    for metric, name in names.items():
        found = PlainMatcher(metric, width).against(targets)(queries)
        np.testing.assert_allclose(found, cdist(queries, targets, name), rtol=1e-5, atol=1e-6)


@pytest.mark.slow
def test_the_kernels_are_right_without_wide_vectors(tmp_path):
    """On the baseline processor of this architecture, vectors have eight lanes."""
    environment = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "NUMBA_CACHE_DIR": str(tmp_path)}
    chosen = [
        "-q",
        "-p",
        "no:cacheprovider",
        "-k",
        "scipy or widths or posing_a_field or closed_form or 16th_power",
        __file__,
        "tests/shapes/test_geometry.py",
        "tests/geometry/test_volumes.py",
    ]
    done = subprocess.run([sys.executable, "-m", "pytest", *chosen], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
