"""What one input file may ask of us. Each limit lies well above real use; docs/files.md lists them."""

from distsub.errors import BadFileError, DistsubError

FILE_BYTES = 2 << 30
UNPACKED_BYTES = 2 << 30
ZIP_MEMBERS = 1_000_000
ZIP_DIRECTORY_BYTES = 256 << 20
#: A ZIP file may unpack to so many times its size, if that is more than UNPACKED_BYTES.
ZIP_RATIO = 200
FACES = 30_000_000
VERTICES = 3 * FACES
LEAST_POINTS = 200
INSTANCES = 1_000_000
SCENE_DEPTH = 200
PIXELS = 150_000_000
POLYGON_CORNERS = 100_000
#: Beyond these a file is not refused: `index --parts` sorts its largest pieces, and keeps its largest distinct parts.
PIECES = 20_000
PARTS = 100
#: A threshold for people needs this many.
FEWEST_PEOPLE = 3


def check(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise BadFileError(f"has {count:,} {what}; the limit is {limit:,}")


def check_cloud(count: int, what: str) -> None:
    if count < LEAST_POINTS:
        raise BadFileError(f"has no faces and {count} {what}; a cloud needs at least {LEAST_POINTS}")


def check_recall(recall: float | None) -> None:
    if recall is not None and not 0 < recall <= 1:
        raise DistsubError(f"--recall is a share above 0 and at most 1, such as 0.99, not {recall:g}")
