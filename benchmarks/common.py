import json
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import distsub
from distsub.experiments.usage import measured


def best(work, repeats=3):
    """The least of a few wall times, which leaves out compiling and cold caches."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def command(*arguments, **options):
    words = [sys.executable, "-m", "distsub", *map(str, arguments)]
    return lambda: subprocess.run(words, check=True, capture_output=True, text=True, **options)


def used_by(*arguments):
    """A command's result; and its time, and the peak memory of its client and of its largest worker."""
    words = [sys.executable, "-m", "distsub", *map(str, arguments), "--json"]
    client = subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    with client, measured(client.pid) as usage:
        result = json.load(client.stdout)
    return result, {key: round(value, 1) for key, value in usage.items()}


def _duration(seconds):
    unit, scale = next(each for each in (("s", 1), ("ms", 1e-3), ("us", 1e-6), ("ns", 0)) if seconds >= each[1])
    return f"{seconds / (scale or 1e-9):.3g} {unit}"


def show(work, ours, peer, theirs):
    ratio = f"{theirs / ours:.3g} x faster" if 1.5 * ours < theirs else f"{ours / theirs:.3g} x as long"
    print(f"  {work:46}{_duration(ours):>9}   {peer:44}{_duration(theirs):>9}   {ratio}", flush=True)


@dataclass(frozen=True)
class Bench:
    data: Path

    @property
    def work(self):
        (self.data / "work").mkdir(exist_ok=True)
        return self.data / "work"

    def split(self, name):
        return self.data / f"psb/classification/v1/base/{name}.cla"

    def psb(self):
        methods = ["equivariant", "equivariant-idt", "ica"]
        distsub.index(self.data / "psb/db", self.work / "psb", fit_on=self.split("train"), methods=methods)
        return distsub.Index(self.work / "psb")

    def gallery(self, count):
        """Named as `distsub scale` names its own, so that they can be shared."""
        if not (folder := self.work / f"gallery-{count}").exists():
            distsub.synth(folder, count=count)
        return folder

    def index(self, count):
        distsub.index(self.gallery(count), self.work / f"index-{count}")
        return self.work / f"index-{count}"
