"""Leica PTS: columns of text, with the number of points before each scan."""

import re

from distsub.errors import BadFileError
from distsub.formats import columns
from distsub.formats.text import plain_text
from distsub.geometry.mesh import Mesh

_COUNT = re.compile(rb"\s*(\d{1,15})[ \t]*[\r\n]")


def read(data: bytes) -> Mesh:
    cloud = columns.read(data)
    count = _COUNT.match(plain_text(data[:100]))
    if count and len(cloud.vertices) < int(count[1]):
        raise BadFileError(f"is cut short: it promises {int(count[1]):,} points but has {len(cloud.vertices):,}")
    return cloud
