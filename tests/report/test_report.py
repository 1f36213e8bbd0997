import base64
import io
import subprocess
import sys

import lxml.html
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from distsub.report import Chart, Page, Picture, Strips, Table, Thumbnail, charts
from distsub.report.render import as_html
from distsub.report.text import as_text, printable

MARKUP = '"><script>alert(1)</script>'
PIXELS = np.arange(16, dtype=np.uint8).reshape(4, 4)


def test_text_tables_put_numbers_right_and_text_left():
    rows = [["chair", 1200, 0.25], ["a\nb", None, float("nan")]]
    assert as_text(["class", "n", "share"], rows, decimals=2).splitlines() == [
        "class      n  share",
        "chair  1,200   0.25",
        "a\\nb       -      -",
    ]


def test_a_name_cannot_control_the_terminal():
    assert printable("St\xfchle\x1b[2J\r\N{RIGHT-TO-LEFT OVERRIDE}") == "St\xfchle\\x1b[2J\\r\\u202e"


@given(st.integers(-(10**6), 10**6), st.integers(0, 10**6), st.integers(-6, 6))
def test_an_axis_encloses_its_values_with_a_few_distinct_marks(low, span, exponent):
    values = np.array([low, low + span]) * 10.0**exponent
    axis = charts.Axis.over(values, 0, 400)
    slack = 1e-6 * np.ptp(axis.ticks)
    assert axis.ticks[0] - slack <= values[0] <= values[1] <= axis.ticks[-1] + slack
    assert 2 <= len(axis.marks()) <= 8


def test_a_chart_places_its_points_on_a_logarithmic_axis():
    x, y, [points] = charts.layout(Chart("", "", "", {"line": ([0.01, 1, 100], [0, 5, 10])}, log_x=True))
    assert [mark.label for mark in x.marks()] == ["0.01", "0.1", "1", "10", "100"]
    assert [mark.label for mark in y.marks()] == ["0", "2", "4", "6", "8", "10"]
    middle = ((charts.LEFT + charts.RIGHT) / 2, (charts.TOP + charts.BOTTOM) / 2)
    assert points == [(charts.LEFT, charts.BOTTOM), middle, (charts.RIGHT, charts.TOP)]


def test_text_stays_text_in_every_kind_of_section():
    sections = [
        Table(MARKUP, [MARKUP], [[MARKUP]], MARKUP),
        Chart(MARKUP, MARKUP, MARKUP, {MARKUP: ([0, 1], [0, 1])}),
        Picture(MARKUP, PIXELS),
        Strips(MARKUP, [(MARKUP, [Thumbnail(PIXELS, MARKUP, MARKUP)])]),
    ]
    page = lxml.html.fromstring(as_html(Page(MARKUP, MARKUP, sections)))
    assert not page.xpath("//script")
    assert page.xpath("//h2/text() | //td/text() | //img/@alt") == [MARKUP] * 7


def test_pictures_are_embedded_as_they_are():
    [source] = lxml.html.fromstring(as_html(Page("", "", [Picture("", PIXELS)]))).xpath("//img/@src")
    embedded = base64.b64decode(source.removeprefix("data:image/png;base64,"))
    assert np.array_equal(Image.open(io.BytesIO(embedded)), PIXELS)


@pytest.mark.slow
def test_sections_text_and_settings_load_without_numpy():
    program = "import sys, distsub.report.text, distsub.settings; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
