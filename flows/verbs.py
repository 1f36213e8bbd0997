"""The flows: `index_flow`, `evaluate_flow` and so on, one for each verb that asks for one.

A flow takes its verb's required positional arguments, and then:

    options: the verb's other arguments, by name
    compute: the arguments of `distsub.Cluster`
    retry_seconds: the delays after which a passing fault is tried again
    afterwards: for `index_flow` alone, the options of `duplicates` and of `prune` by those names, to run them next
"""

from functools import cache, partial
from inspect import Parameter, Signature
from typing import Any

from prefect import Flow, flow

from distsub.api.verb import VERBS, Verb
from distsub.settings import Json

from . import nights
from .stages import run_verb, with_retries

_SUFFIX = "_flow"
_SHARED = {"options": Json | None, "compute": Json | None, "retry_seconds": list[float] | None}


def paths_of(verb: Verb) -> list[str]:
    """The verb's arguments that are parameters of its flow in their own right."""
    return [name for name, option in verb.options.items() if option.positional and option.required]


def _signature(verb: Verb) -> Signature:
    kind = Parameter.POSITIONAL_OR_KEYWORD
    parameters = [Parameter(name, kind, annotation=str) for name in paths_of(verb)]
    parameters += [Parameter(name, kind, default=None, annotation=annotation) for name, annotation in _SHARED.items()]
    if verb.name == "index":
        parameters.append(Parameter("afterwards", kind, default=None, annotation=dict[str, Json] | None))
    return Signature(parameters)


@cache
def flow_of(name: str) -> Flow[..., Any]:
    verb = VERBS[name]
    signature = _signature(verb)

    def run(*positional: Any, **named: Any) -> Any:
        given = signature.bind(*positional, **named).arguments
        arguments = {path: given[path] for path in paths_of(verb)} | (given.get("options") or {})
        compute = given.get("compute")
        retry_seconds = given.get("retry_seconds")
        if name == "index":
            return nights.run_night(arguments, compute, retry_seconds, given.get("afterwards") or {})
        return with_retries(name, partial(run_verb, verb, arguments, compute), retry_seconds)

    # Prefect reads a flow's parameters from its function, and finds it again by its name.
    run.__name__ = run.__qualname__ = name + _SUFFIX
    run.__doc__ = verb.function.__doc__
    run.__annotations__ = {each.name: each.annotation for each in signature.parameters.values()}
    run.__dict__["__signature__"] = signature
    return flow(name=f"distsub-{name}", persist_result=False, log_prints=False)(run)


def __dir__() -> list[str]:
    return [name + _SUFFIX for name, verb in VERBS.items() if verb.has_flow]


def __getattr__(name: str) -> Flow[..., Any]:
    if name not in __dir__():
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return flow_of(name.removesuffix(_SUFFIX))
