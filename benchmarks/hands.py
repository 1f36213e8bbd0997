"""Normalising a photograph on one core, and recognition beside raw thumbnails."""

import io

import cv2
import numpy as np
from PIL import Image
from threadpoolctl import threadpool_limits

import distsub
from benchmarks.common import best, show
from distsub.hands.kind import Hands
from distsub.kinds.base import InputFile
from tests.kinds.test_real_people import altered_copy, at_a_third, in_grey, turned

METHODS = ["hand", "appearance-ica", "thumbnail"]
ALTERATIONS = {"turned": turned, "grey": in_grey, "third": at_a_third}


def speed(folder):
    files = [InputFile(path.name, path.read_bytes()) for path in sorted(folder.glob("*/*.jpg"))[::4]]
    cv2.setNumThreads(1)
    with threadpool_limits(1):
        decoding = best(lambda: [np.asarray(Image.open(io.BytesIO(file.data))) for file in files])
        describing = best(lambda: [Hands().describe(file, {}) for file in files])
    show(f"decode and normalise, {folder.name}", describing / len(files), "decoding its JPEG", decoding / len(files))


def halves(source, index):
    """Label files of the people on whom normalisation was tuned, and of the others. Folders start as p004 does."""
    for half, remainder in (("tuning half", 0), ("other half", 2)):
        paths = [path for path in sorted(source.glob("*/*.jpg")) if int(path.parent.name[1:4]) % 4 == remainder]
        labels = index.with_name(f"{index.name}-{remainder}.csv")
        labels.write_text("".join(f"{path.relative_to(source)},{path.parent.name}\n" for path in paths))
        yield half, labels


def recognition(source, index, enrol, by_halves=True, **settings):
    made = distsub.index(source, index, kind="hand", methods=METHODS, settings=settings)
    print(f"  {index.name}, {enrol} enrolled: {len(made['failed'])} failed, {len(made.get('notes', []))} with a note")
    groups = {"everyone": None, **dict(halves(source, index) if by_halves else ())}
    for people, labels in groups.items():
        results = distsub.evaluate(index, enrol=enrol, labels=labels)["results"]
        rates = "; ".join(f"{each['method']} rank 1 {each['rank1']:.2f}, EER {each['eer']:.2f}" for each in results)
        print(f"    {people}: {rates}", flush=True)


def main(bench):
    for name, enrol in (("hands", 2), ("free-hands", 1)):
        speed(bench.data / name)
        recognition(bench.data / name, bench.work / f"index-{name}", enrol)
        for alteration, alter in ALTERATIONS.items():
            source = altered_copy(bench.data / name, bench.work / f"{name}-{alteration}", alter)
            recognition(source, bench.work / f"index-{source.name}", enrol)
    distsub.synth(simulated := bench.work / "hands-simulated", kind="hand", count=3 * 918, classes=918)
    recognition(simulated, bench.work / "index-hands-simulated", 2, by_halves=False)
    recognition(simulated, bench.work / "index-hands-simulated-fingers-off", 2, by_halves=False, fingers=False)
