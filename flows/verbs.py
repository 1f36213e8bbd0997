"""The flows. `options` are the keyword arguments of the verb in `distsub`; `compute`, those of `distsub.Cluster`."""

from collections.abc import Callable

from prefect import flow

from distsub import api
from distsub.settings import Json

from .artifacts import publish
from .stages import run_verb

Delays = list[float] | None


def _run(
    verb: Callable[..., Json], options: Json | None, compute: Json | None, retry_seconds: Delays, **paths: str
) -> Json:
    result = run_verb(verb, paths | (options or {}), compute, retry_seconds)
    publish(result)
    return result


@flow(name="distsub-index", persist_result=False)
def index_flow(
    source: str, index: str, options: Json | None = None, compute: Json | None = None, retry_seconds: Delays = None
) -> Json:
    return _run(api.index, options, compute, retry_seconds, source=source, index=index)


@flow(name="distsub-evaluate", persist_result=False)
def evaluate_flow(index: str, options: Json | None = None, compute: Json | None = None) -> Json:
    return _run(api.evaluate, options, compute, None, index=index)


@flow(name="distsub-distances", persist_result=False)
def distances_flow(index: str, out: str, options: Json | None = None, compute: Json | None = None) -> Json:
    return _run(api.distances, options, compute, None, index=index, out=out)


@flow(name="distsub-duplicates", persist_result=False)
def duplicates_flow(index: str, options: Json | None = None, compute: Json | None = None) -> Json:
    return _run(api.duplicates, options, compute, None, index=index)


@flow(name="distsub-synth", persist_result=False)
def synth_flow(out: str, options: Json | None = None, compute: Json | None = None) -> Json:
    return _run(api.synth, options, compute, None, out=out)


@flow(name="distsub-sweep", persist_result=False)
def sweep_flow(source: str, work: str, options: Json | None = None, compute: Json | None = None) -> Json:
    return _run(api.sweep, options, compute, None, source=source, work=work)


@flow(name="distsub-scale", persist_result=False)
def scale_flow(work: str, options: Json | None = None, compute: Json | None = None) -> Json:
    return _run(api.scale, options, compute, None, work=work)


@flow(name="distsub-tables", persist_result=False)
def tables_flow(source: str, work: str, options: Json | None = None, compute: Json | None = None) -> Json:
    return _run(api.tables, options, compute, None, source=source, work=work)
