import shutil

import pytest

import distsub
from distsub.kinds.copies import CopyOptions
from distsub.pipeline.search.duplicates import candidates


@pytest.mark.parametrize("across", [False, True])
def test_a_first_round_on_sketches_changes_no_set(index, tmp_path, monkeypatch, across):
    galleries = [distsub.Index(index).gallery]
    if across:
        galleries.append(distsub.Index(shutil.copytree(index, tmp_path / "other")).gallery)
    test = galleries[0].kind.copy_test(CopyOptions(mirrored=True, rescaled=True, tolerance=0.1))

    def found():
        sets = candidates.candidate_sets(galleries, test, distsub.Cluster(workers=0))
        return [[(model.gallery, model.entry.id) for model in each.models] for each in sets]

    whole = found()
    monkeypatch.setattr(candidates, "_MOST_HELD", 0)
    assert found() == whole
    assert len(whole) > 1
