import numpy as np
import pytest

import distsub
from distsub.evaluation.splits import FREE, deal, named_shares

SHARES = np.array([0.8, 0.1, 0.1])


def dealt(sizes, strata, seed=0, fixed=None):
    sizes = np.asarray(sizes)
    return deal(sizes, np.asarray(strata), np.full(len(sizes), FREE) if fixed is None else fixed, SHARES, seed)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("class_size", [1, 2, 4, 7, 50, 1000])
def test_the_whole_and_each_class_have_their_shares_however_small_the_classes(class_size, seed):
    strata = np.arange(1000) // class_size
    sides = dealt(np.ones(1000, int), strata, seed)
    assert np.abs(np.bincount(sides) - 1000 * SHARES).max() <= 1
    for stratum in np.unique(strata):
        members = sides[strata == stratum]
        assert np.abs(np.bincount(members, minlength=3) - len(members) * SHARES).max() < 2


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("classes", [1, 20, 400])
def test_large_groups_are_made_up_for(classes, seed):
    rng = np.random.default_rng(seed)
    sizes = np.append(rng.geometric(0.5, 399), 120)
    sides = dealt(sizes, np.arange(400) % classes, seed)
    assert np.abs(np.bincount(sides, sizes) / sizes.sum() - SHARES).max() < 0.01


def test_groups_go_to_each_side_as_often_as_single_models_do():
    sizes = np.tile([1, 3], 1000)
    sides = dealt(sizes, np.zeros(2000, int))
    assert np.abs(np.bincount(sides[sizes == 3]) / 1000 - SHARES).max() < 0.03


def test_classes_that_are_one_group_each_reach_every_side():
    assert np.bincount(dealt(np.full(50, 10), np.arange(50))).tolist() == [40, 5, 5]


def test_new_models_make_up_what_their_class_lacks():
    strata = np.arange(200) // 100
    fixed = np.full(200, FREE)
    fixed[:80] = 0
    fixed[100:120] = np.repeat([1, 2], 10)
    sides = dealt(np.ones(200, int), strata, fixed=fixed)
    assert (sides == fixed)[fixed != FREE].all()
    assert [np.bincount(sides[strata == each]).tolist() for each in (0, 1)] == [[80, 10, 10]] * 2


def test_the_seed_alone_decides():
    first, again, other = (dealt(np.ones(100, int), np.arange(100) % 5, seed).tolist() for seed in (1, 1, 2))
    assert first == again != other


def test_shares_as_people_write_them():
    usual = {"train": 0.8, "validation": 0.1, "test": 0.1}
    for given in ("80,10,10", "80 %, 10 %, 10 %", "0.8,0.1,0.1", [8, 1, 1], {"Train": 8, "validation": 1, "test": 1}):
        assert named_shares(given) == pytest.approx(usual)
    assert list(named_shares([1] * 4)) == ["fold-1", "fold-2", "fold-3", "fold-4"]


@pytest.mark.parametrize("given", ["100", "80,x", "80,-20", "1,nan", "1,inf", "1,0", "a=1,2", "a=1,A=2", "a:b=1,c=2"])
def test_bad_shares_are_refused(given):
    with pytest.raises(distsub.DistsubError, match="--shares"):
        named_shares(given)
