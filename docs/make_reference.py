"""Print the API reference, from the signatures and docstrings of all that `distsub` exports: `make reference`."""

import inspect
import re
import textwrap
import typing

import distsub
from distsub.options import described_names, docstring_sections

INTRODUCTION = """\
# API reference

This page is made from the docstrings by `make reference`; [Python](python.md) is the guide. The examples run in a
folder that has a gallery `models` and its `index`, after `import distsub, trimesh`.
"""
#: What the pipeline calls on a cluster, and users do not.
INTERNAL = {f"Cluster.{name}" for name in ("gather", "map", "remote", "require", "stage", "total", "width")}
#: Types read better without the modules that they come from.
MODULE_PATH = re.compile(r"\b(?:[a-z_]+\.)+(?=[A-Za-z])")


def heading_of(exported):
    """`index` and `Index`, or `sweep` and `Sweep`, need anchors of their own."""
    if inspect.isfunction(exported):
        return exported.__name__
    return f"{'dict' if typing.is_typeddict(exported) else 'class'} {exported.__name__}"


def link_to(exported):
    return f"[`{exported.__name__}`](#{heading_of(exported).lower().replace(' ', '-')})"


def call(name, function):
    parameters = inspect.signature(function).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    text = f"{name}{inspect.Signature(bare)}"
    return "\n".join(textwrap.wrap(text, 116, subsequent_indent="    ", break_on_hyphens=False))


def table(heading, section):
    rows = [f"| {', '.join(f'`{name}`' for name in names)} | {text} |" for names, text in described_names(section)]
    return "\n".join([f"| {heading} | meaning |", "| --- | --- |", *rows])


def typed_dicts(annotation):
    """Those that an annotation mentions, and those that their values mention."""
    if typing.is_typeddict(annotation):
        yield annotation
        parts = typing.get_type_hints(annotation).values()
    else:
        parts = typing.get_args(annotation)
    for part in parts:
        yield from typed_dicts(part)


def results_of(exported):
    if not inspect.isfunction(exported):
        return []
    return list(typed_dicts(typing.get_type_hints(exported)["return"]))


def members(exported):
    """A line for each documented method and property that distsub gives a class."""
    for name, member in inspect.getmembers(exported):
        function = member.fget if isinstance(member, property) else member
        is_ours = inspect.isfunction(function) and function.__module__.startswith("distsub")
        if name.startswith("_") or not is_ours or not function.__doc__ or function.__qualname__ in INTERNAL:
            continue
        if function is getattr(distsub, name, None):
            yield f"- `{name}(...)` is [`{name}`](#{name}) on this object."
            continue
        label = name if function is not member else call(name, function)
        yield f"- `{label}`: {' '.join(docstring_sections(function)[''].split())}"


def entry(name):
    exported = getattr(distsub, name)
    sections = docstring_sections(exported)
    yield f"### {heading_of(exported)}"
    if not (inspect.isclass(exported) and issubclass(exported, Exception)):
        yield f"```\n{call(name, exported)}\n```"
    yield sections[""]
    for heading, title in (("Args", "parameter"), ("Attributes", "attribute")):
        if heading in sections:
            yield table(title, sections[heading])
    if "Returns" in sections:
        links = [f" See {link_to(result)}." for result in results_of(exported)[:1]]
        yield f"**Returns:** {' '.join(sections['Returns'].split())}{''.join(links)}"
    if inspect.isclass(exported):
        yield "\n".join(members(exported))
    if "Example" in sections:
        example = textwrap.dedent(sections["Example"]).replace("  # doctest: +SKIP", "")
        yield f"```pycon\n{example.strip()}\n```"


def result_entry(result):
    yield f"### {heading_of(result)}"
    yield inspect.cleandoc(result.__doc__ or "")
    keys = []
    for key, annotation in typing.get_type_hints(result).items():
        mark = "" if key in result.__required_keys__ else "?"
        keys.append(f"{key}{mark}: {MODULE_PATH.sub('', inspect.formatannotation(annotation))}")
    yield "```\n" + "\n".join(keys) + "\n```"


def reference():
    names = sorted(distsub.__all__, key=str.lower)
    functions = [name for name in names if inspect.isfunction(getattr(distsub, name))]
    results = {result for name in functions for result in results_of(getattr(distsub, name))}
    parts = [INTRODUCTION.rstrip()]
    for title, some in (("Functions", functions), ("Classes", [name for name in names if name not in functions])):
        parts += [f"## {title}", ", ".join(link_to(getattr(distsub, name)) for name in some)]
        parts += [part for name in some for part in entry(name)]
    parts += ["## Results", "These are `TypedDict`s of `distsub.results`. A key with `?` is not always there."]
    for result in sorted(results, key=lambda each: each.__name__):
        parts += result_entry(result)
    return "\n\n".join(filter(None, parts))


if __name__ == "__main__":
    print(reference())
