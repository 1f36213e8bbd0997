"""A page as HTML."""

import base64
import io

import jinja2
from PIL import Image, ImageOps

from distsub.arrays import Array
from distsub.report import Page, charts
from distsub.report.text import cell_text
from distsub.version import VERSION


def _png(pixels: Array, size: int | None = None) -> str:
    """A data URL of the image, scaled to fit a square of `size` pixels if that is given."""
    image = Image.fromarray(pixels)
    if size:
        is_coarse = max(image.size) <= size / 2  # then its pixels are the data, and must not be blurred
        resampling = Image.Resampling.NEAREST if is_coarse else Image.Resampling.LANCZOS
        image = ImageOps.contain(image, (size, size), resampling)
    encoded = io.BytesIO()
    image.save(encoded, "PNG")
    return f"data:image/png;base64,{base64.b64encode(encoded.getvalue()).decode()}"


def as_html(page: Page) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("distsub.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"png": _png, "cell": cell_text, "kind": lambda section: type(section).__name__}
    return environment.get_template("page.html").render(page=page, charts=charts, version=VERSION)
