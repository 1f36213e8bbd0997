"""A verb is declared once, and everything else follows from that."""

import dataclasses
import inspect
import re
import subprocess
import sys
import typing
from collections.abc import Sequence
from typing import Annotated

import click.testing
import pytest

import distsub
from distsub.api.verb import VERBS, Verb
from distsub.cli.commands import command
from distsub.locations import Location
from distsub.options import Flag, docstring_sections, options_of
from distsub.pipeline.indexing.recipe import IndexOptions
from distsub.results import Presentation
from tests.helpers import ROOT

FUNCTIONS = [name for name in distsub.__all__ if inspect.isfunction(getattr(distsub, name)) and name != "pose_volume"]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_parameter_is_typed_and_described(name):
    function = getattr(distsub, name)
    options = options_of(function)
    assert [each for each, option in options.items() if not option.help] == []
    assert typing.get_type_hints(function).keys() == {*options, "return"}
    assert {"Returns", "Example"} <= docstring_sections(function).keys()


@pytest.mark.parametrize("name", VERBS)
def test_a_verb_has_named_parameters_and_a_typed_dict_for_a_result(name):
    function = getattr(distsub, name)
    assert inspect.getfullargspec(function).varkw is None
    result = typing.get_type_hints(function)["return"]
    assert typing.is_typeddict(*typing.get_args(result) or [result])


@pytest.mark.parametrize("name", VERBS)
def test_an_option_that_is_as_for_another_verb_has_its_type_and_default(name):
    for option in VERBS[name].parameters.values():
        if same_as := re.fullmatch(r"As for `(\w+)`\.", option.help):
            original = VERBS[same_as[1]].options[option.name]
            assert (option.annotation, option.default) == (original.annotation, original.default)


def test_a_schedule_takes_every_option_of_index_that_can_be_repeated():
    of_index = {field.name for field in dataclasses.fields(IndexOptions)}
    assert of_index == VERBS["index"].options.keys() - {"source", "index"}
    assert of_index - VERBS["schedule"].options.keys() <= {"drop_methods", "confirm_removals", "repair"}


def test_a_new_verb_needs_no_code_in_the_command_line():
    def weigh(
        folder: Location,
        *,
        grams: float = 2.5,
        tags: Annotated[Sequence[str], Flag("T", "--tag")] = (),
        wet: bool = False,
    ):
        """Weigh `folder`.

        Args:
            folder: What to weigh.
            grams: The weight, unless
                it is `wet`.
            tags, wet: Others.
        """
        return {"weighed": [folder, grams, list(tags), wet]}

    made = command(Verb(weigh, lambda result: Presentation([str(result["weighed"])], ["heavy"], status=4), False))
    done = click.testing.CliRunner().invoke(made, ["here", "--tag", "a", "--tag", "b", "--wet"])
    assert (done.stdout, done.stderr, done.exit_code) == ("['here', 2.5, ['a', 'b'], True]\n", "heavy\n", 4)
    manual = click.testing.CliRunner().invoke(made, ["--help"]).stdout
    assert "Weigh FOLDER." in manual
    assert "The weight, unless it is --wet.  [default: 2.5]" in manual


@pytest.mark.slow
def test_a_type_checker_sees_every_public_name_and_catches_mistakes(tmp_path):
    lines = ["import distsub", *(f"reveal_type(distsub.{name})" for name in distsub.__all__)]
    mistakes = [
        "distsub.no_such_verb",
        "distsub.index('a', 'b', top=3)",
        "distsub.evaluate('a')['results'][0]['dgc']",
        "distsub.Index('a').query('b', k='3')",
    ]
    (tmp_path / "use.py").write_text("\n".join([*lines, *mistakes]))
    done = subprocess.run([sys.executable, "-m", "mypy", tmp_path / "use.py"], cwd=ROOT, capture_output=True, text=True)
    assert 'Revealed type is "Any"' not in done.stdout
    assert done.stdout.count("Revealed type") == len(distsub.__all__)
    failing = {int(number) for number in re.findall(r"use\.py:(\d+): error", done.stdout)}
    assert failing == set(range(len(lines) + 1, len(lines) + len(mistakes) + 1))
