import numpy as np
import pytest

from distsub.pipeline.pairs import approximate


@pytest.fixture
def cells_always(monkeypatch):
    """Even where exact search would be quicker, and in several blocks and parts."""
    monkeypatch.setattr(approximate, "_WORTHWHILE_SECONDS", 0)
    monkeypatch.setattr(approximate, "_WORTHWHILE_SHARE", np.inf)
    monkeypatch.setattr(approximate, "_MOST_SHARE", np.inf)
    monkeypatch.setattr(approximate, "_LEAST_BLOCK", 1)
    monkeypatch.setattr(approximate, "_MOST_PART_ROWS", 600)
