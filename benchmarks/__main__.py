"""python -m benchmarks DATA [NAME...]: DATA holds the research data; galleries are cached in DATA/work."""

import argparse
from importlib import import_module
from pathlib import Path

from benchmarks.common import Bench

QUICK = ["matching", "describing", "fitting"]
LONG = [
    "commands",
    "nightly",
    "memory",
    "robustness",
    "scans",
    "duplicates",
    "neighbours",
    "listing",
    "million",
    "organising",
    "parts",
    "faces",
    "hands",
    "strangers",
]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path)
parser.add_argument("names", nargs="*", default=QUICK, help=f"of {', '.join(QUICK + LONG)}; by default the first three")
arguments = parser.parse_args()
for name in arguments.names:
    print(f"\n{name}")
    import_module(f"benchmarks.{name}").main(Bench(arguments.data.resolve()))
