"""Flags are generated from the fields of a class, and a description is stated once."""

from pathlib import Path
from typing import Literal

import pytest

from touchline import InputError
from touchline.base.fields import Count, Names, Positive, Settings, option, setting
from touchline.cli.flags import Parser
from touchline.cli.option_flags import add_options, given_options


class Options(Settings):
    steps: Count = option(10, "at most 100% of `all`", short="-s")
    rate: Positive | None = setting(None, "a rate")
    mode: Literal["on", "off"] = setting("on", "a mode")
    quiet: bool = setting(False, "a switch")
    tags: Names = option((), "labels", metavar="TAG")
    file: Path | dict | None = setting(None, "a file or its content")
    cluster: str | None = option(None, "an address", bare="local")


def parser_of(*names, **keywords):
    parser = Parser(prog="test")
    add_options(parser, Options, *names, **keywords)
    return parser


def test_each_type_of_field_gets_its_kind_of_flag():
    line = "-s 1e3 --rate 0.5 --mode off --quiet --tags a b --file a.yml --cluster"
    given = given_options(parser_of().parse_args(line.split()), Options)
    assert Options(**given) == Options(
        steps=1000, rate=0.5, mode="off", quiet=True, tags=["a", "b"], file="a.yml", cluster="local"
    )
    assert Options(**given_options(parser_of().parse_args([]), Options)) == Options()


@pytest.mark.parametrize("line", ["--steps 1.5", "--rate high", "--mode auto", "--tags"])
def test_a_value_of_another_type_is_refused_under_its_flag(line):
    with pytest.raises(InputError, match=line.split()[0]):
        parser_of().parse_args(line.split())


def test_the_help_is_the_description_and_the_default():
    assert "at most 100% of all (default: 10)" in parser_of().format_help()
    unset = parser_of("steps", unset_means="as recorded")
    assert "(default: as recorded)" in unset.format_help()
    assert given_options(unset.parse_args([]), Options) == {}


def test_a_field_that_only_changes_a_default_keeps_its_description():
    class Child(Options):
        steps: Count = 20
        mode: Literal["on", "off"] = setting("off", "another meaning")

    class Grandchild(Child):
        steps: Count = 30
        mode: Literal["on", "off"] = "on"

    fields = Grandchild.model_fields
    assert fields["steps"].description == "at most 100% of `all`"
    assert fields["mode"].description == "another meaning"
    assert Grandchild().steps == 30
    assert Options.model_fields["mode"].description == "a mode"
