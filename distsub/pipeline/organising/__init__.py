"""From distances to decisions: `classify`, `clusters` and `split`."""

from pathlib import Path

from distsub.errors import DistsubError
from distsub.labels.sides import file_and_side
from distsub.locations import Location
from distsub.pipeline.files.outputs import local_path


def output_path(given: Location, *others: Location | None) -> Path:
    """A file to write, which must be none of the other files of this run, such as its labels."""
    path = local_path(given)
    for each in filter(None, others):
        if file_and_side(each)[0].resolve() == path.resolve():
            raise DistsubError(f"{given} is also given as {each}, which it would replace; choose another name")
    return path
