import pytest

import distsub


@pytest.fixture(scope="module")
def cluster():
    with distsub.Cluster(workers=0) as running:
        yield running
