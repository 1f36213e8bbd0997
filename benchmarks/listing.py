"""A night with no change, over a million links to a thousand models."""

import os
import shutil
import subprocess

from benchmarks.common import best, command, show, used_by

FOLDERS = 1000


def main(bench):
    source, index = bench.work / "links", bench.work / "links-index"
    originals = sorted(bench.gallery(2000).rglob("*.ply"))[::2]
    if not index.exists():
        shutil.rmtree(source, ignore_errors=True)
        for number in range(FOLDERS):
            folder = source / f"folder-{number:04}"
            folder.mkdir(parents=True)
            for path in originals:
                if number:
                    os.link(source / "folder-0000" / path.name, folder / path.name)
                else:
                    shutil.copy(path, folder)
            if not number:  # so that the rest are copies of what the index has
                command("index", source, index)()
        print(f"  adding the links: {used_by('index', source, index)[1]}")
    find = ["find", source, "-type", "f", "-printf", r"%p %s %T@ %C@\n"]
    theirs = best(lambda: subprocess.run(find, stdout=subprocess.DEVNULL, check=True))
    show("a night with no change, a million files", best(command("index", source, index)), "find", theirs)
    print(f"  {used_by('index', source, index)[1]}")
