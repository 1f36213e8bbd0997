"""How often `query` names a stranger and `verify` accepts a false claim, and how many true ones they refuse."""

import distsub
from tests.kinds.strangers import Crowd

#: How many galleries are drawn of each size.
GALLERIES = {5: 30, 10: 20, 20: 10, 40: 6, 200: 2}
#: These folders of `hands` seem to hold the same hands as p054, p052 and p064, on another day.
REPEATED = ("p094", "p096", "p088")


def report(name, crowd):
    for size, galleries in GALLERIES.items():
        for each, borrowed in ((3, False), (1, False), (3, True)):
            if (1 + borrowed) * size + 10 > crowd.count:
                continue
            errors = crowd.errors(size, each, galleries, borrowed)
            gallery = f"{name}, {size} people x {each}{', with a --basis' * borrowed}"
            false = f"named {errors.named:.2f}, accepted {errors.accepted:.3f}"
            print(f"  {gallery:52}{false}; unnamed {errors.unnamed:.1f}, rejected {errors.rejected:.1f}", flush=True)


def main(bench):
    for kind in ("face", "hand"):
        source = bench.work / f"crowd-{kind}"
        distsub.synth(source, kind=kind, count=4 * 420, classes=420, seed=11)
        distsub.index(source, index := bench.work / f"index-crowd-{kind}", kind=kind)
        report(f"simulated {kind}s", Crowd(index))
        distsub.index(bench.data / f"{kind}s", index := bench.work / f"index-{kind}s", kind=kind)
        report(f"real {kind}s", Crowd(index, without=REPEATED if kind == "hand" else ()))
