"""The examples in the manual run as they stand."""

import re
import subprocess
import sys

from tests.helpers import ROOT


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def test_the_python_page(tmp_path):
    script = "\n".join(examples("docs/python.md", "python"))
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert "'id': 'chair-000/chair-000-000000.ply', 'distance': 0.0" in printed


def test_the_page_on_people(tmp_path):
    script = "\n".join(examples("docs/people.md", "sh"))
    printed = subprocess.check_output(["sh", "-ec", script], cwd=tmp_path, text=True)
    assert "1.xyz: s0p0003\n" in printed
    assert "accepted" in printed
