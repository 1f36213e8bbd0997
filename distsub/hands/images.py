"""Photographs at the one size for which the later steps are set."""

import io

import cv2
import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from distsub import limits
from distsub.arrays import Array
from distsub.errors import BadFileError
from distsub.formats.names import unpacked

LONGER_SIDE = 640


def resized(image: Array, factor: float) -> Array:
    size = [max(1, round(factor * each)) for each in image.shape[1::-1]]
    return (
        image
        if factor == 1
        else cv2.resize(image, size, interpolation=cv2.INTER_AREA if factor < 1 else cv2.INTER_CUBIC)
    )


def read_image(name: str, data: bytes, shrink: float = 1.0) -> Array:
    """(row, column, 3) uint8 RGB, upright by its EXIF. `shrink` first discards resolution, to study its effect."""
    try:
        with Image.open(io.BytesIO(unpacked(name, data)[1]), formats=["JPEG", "PNG", "TIFF", "BMP"]) as image:
            limits.check(image.width * image.height, limits.PIXELS, "pixels")
            if shrink == 1:
                image.draft(None, (LONGER_SIDE, LONGER_SIDE))  # a large JPEG decodes straight to a fraction
            ImageOps.exif_transpose(image, in_place=True)
            if image.mode.startswith(("I", "F")):  # converting would clip 16 bits rather than scale them
                deep = np.asarray(image, np.float32)
                pixels = np.dstack([(deep * (255 / max(deep.max(), 1e-9))).astype(np.uint8)] * 3)
            else:
                pixels = np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
    except UnidentifiedImageError:
        raise BadFileError("is not a JPEG, PNG, TIFF or BMP image") from None
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise BadFileError(f"is cut short, damaged or too large: {error}") from None
    pixels = resized(pixels, 1 / shrink)
    return resized(pixels, LONGER_SIDE / max(pixels.shape[:2]))
