"""`tables`: the thesis's tables and figures, rebuilt on a user's data with the published values beside ours."""

from dataclasses import asdict
from importlib import import_module
from inspect import signature
from pathlib import Path

from distsub.errors import DistsubError
from distsub.kinds.base import kind_named
from distsub.locations import Location
from distsub.pipeline.files.outputs import local_path
from distsub.pipeline.pages.retrieval import write_page
from distsub.report import Page, Section, Table
from distsub.runtime.cluster import Cluster
from distsub.settings import Json


def rebuild(kind: str, source: Location, work: Location, options: Json, cluster: Cluster) -> Json:
    report, private = local_path(Path(work, "tables.html")), kind_named(kind).biometric
    make = import_module(f"{__name__}.{kind}s").blocks
    if unknown := options.keys() - signature(make).parameters.keys():
        raise DistsubError(f"the tables for {kind}s take no --{unknown.pop()}")
    blocks: list[Section] = list(make(source, report.parent, cluster, **options))
    write_page(report, Page(f"The thesis's tables for {kind}s", f"Measured on {Path(source).name}.", blocks), private)
    return {"tables": [asdict(block) for block in blocks if isinstance(block, Table)], "report": str(report)}
