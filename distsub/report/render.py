"""A page as HTML."""

import base64
import io

import jinja2
from PIL import Image, ImageOps

from distsub.arrays import Array
from distsub.report import Page, charts
from distsub.report.text import cell_text
from distsub.version import VERSION


def _png(pixels: Array, side: int | None = None) -> str:
    image, out = Image.fromarray(pixels), io.BytesIO()
    if side:
        smooth = max(image.size) > side / 2
        image = ImageOps.contain(image, (side, side), Image.Resampling.LANCZOS if smooth else Image.Resampling.NEAREST)
    image.save(out, "PNG")
    return f"data:image/png;base64,{base64.b64encode(out.getvalue()).decode()}"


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
