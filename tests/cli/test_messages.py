"""Unit tests of the translation of Python parameters in messages to command-line flags."""

import pickle
import shlex

import pytest

from skembed._cli.messages import format_error, format_flag
from skembed._cli.parser import build_parser
from skembed._utils.messages import ErrorMessage, Option, PythonOnly


@pytest.mark.parametrize(
    "option",
    [
        Option("header", True),
        Option("header", False),
        Option("weight", None),
        Option("weight", 2),
        Option("time", None),
        Option("duplicates", "last"),
        Option("source", "-it's n_walks"),
        Option("separator", "\t"),
        Option("separator", " "),
        Option("n_communities", "auto"),
    ],
    ids=str,
)
def test_formatted_flag_parses_to_original_value(option):
    args = build_parser().parse_args(shlex.split(f"come edges.csv -o out {format_flag(option)}"))
    assert getattr(args, option.name) == option.value


def test_format_error_translates_options_but_not_plain_text():
    cause = ValueError(
        ErrorMessage("Pass ", Option("weight", None), ".", PythonOnly(" Or use Graph."))
    )
    error = ValueError(ErrorMessage("my n_walks {weight=None}.csv: ", cause))
    error = pickle.loads(pickle.dumps(error))
    assert str(error) == "my n_walks {weight=None}.csv: Pass weight=None. Or use Graph."
    assert format_error(error) == "my n_walks {weight=None}.csv: Pass --no-weight."
