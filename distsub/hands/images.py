"""Photographs at the one size for which the later steps are set."""

import io

import cv2
import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from distsub import limits
from distsub.arrays import Array
from distsub.errors import BadFileError
from distsub.formats.names import unpacked

#: In pixels.
LONGER_EDGE = 640
_FORMATS = ["JPEG", "PNG", "TIFF", "BMP"]


def resized(image: Array, factor: float) -> Array:
    if factor == 1:
        return image
    height, width = image.shape[:2]
    size = (max(1, round(factor * width)), max(1, round(factor * height)))
    interpolation = cv2.INTER_AREA if factor < 1 else cv2.INTER_CUBIC
    return cv2.resize(image, size, interpolation=interpolation)


def _rgb(image: Image.Image) -> Array:
    if image.mode == "RGB":
        return np.asarray(image)
    if image.mode.startswith(("I", "F")):  # converting would clip 16 bits rather than scale them
        deep = np.asarray(image, np.float32)
        brightest = max(deep.max(), 1e-9)
        grey = (deep * (255 / brightest)).astype(np.uint8)
        return np.dstack([grey, grey, grey])
    return np.asarray(image.convert("RGB"))


def read_image(name: str, data: bytes, shrink: float = 1.0) -> Array:
    """(row, column, 3) uint8 RGB, upright by its EXIF. `shrink` first discards resolution, to study its effect."""
    try:
        _, contents = unpacked(name, data)
        with Image.open(io.BytesIO(contents), formats=_FORMATS) as image:
            limits.check(image.width * image.height, limits.PIXELS, "pixels")
            if shrink == 1:
                image.draft(None, (LONGER_EDGE, LONGER_EDGE))  # a large JPEG decodes straight to a fraction
            ImageOps.exif_transpose(image, in_place=True)
            pixels = _rgb(image)
    except UnidentifiedImageError:
        raise BadFileError("is not a JPEG, PNG, TIFF or BMP image") from None
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise BadFileError(f"is cut short, damaged or too large: {error}") from None
    pixels = resized(pixels, 1 / shrink)
    return resized(pixels, LONGER_EDGE / max(pixels.shape[:2]))
