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
from tests.kinds.test_real_people import altered_copy, turned


def main(bench):
    files = [InputFile(path.name, path.read_bytes()) for path in sorted((bench.data / "hands").glob("*/0.jpg"))]
    cv2.setNumThreads(1)
    with threadpool_limits(1):
        decoding = best(lambda: [np.asarray(Image.open(io.BytesIO(file.data))) for file in files]) / len(files)
        show(
            "decode and normalise 640 x 480",
            best(lambda: [Hands().describe(file, {}) for file in files]) / len(files),
            "decoding its JPEG",
            decoding,
        )
    distsub.synth(simulated := bench.work / "hands-simulated", kind="hand", count=3 * 918, classes=918)
    sets = {
        "real": (bench.data / "hands", {}),
        "turned": (altered_copy(bench.data / "hands", bench.work / "hands-turned", turned), {}),
        "third": (altered_copy(bench.data / "hands", bench.work / "hands-third", lambda image, _: image.reduce(3)), {}),
        "simulated": (simulated, {}),
        "simulated-fingers-off": (simulated, {"fingers": False}),
    }
    for name, (source, settings) in sets.items():
        methods = ["hand", "appearance-ica", "thumbnail"]
        made = distsub.index(
            source, bench.work / f"index-hands-{name}", kind="hand", methods=methods, settings=settings
        )
        results = distsub.evaluate(bench.work / f"index-hands-{name}", enrol=2)["results"]
        rates = "; ".join(f"{each['method']} rank 1 {each['rank1']:.2f}, EER {each['eer']:.2f}" for each in results)
        print(f"  {name}: {len(made['failed'])} failed; {rates}", flush=True)
