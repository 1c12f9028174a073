"""Command-line options that correspond to keyword arguments of the Python API.

This module is imported before the arguments are parsed, so it uses only the standard library.
"""

import argparse
import ast
import re
from collections.abc import Container
from pathlib import Path
from typing import Any

# Maps a Python parameter name to the keyword arguments of `ArgumentParser.add_argument`.
OptionSpecs = dict[str, dict[str, Any]]

_SECONDS_PER_UNIT = {"s": 1, "min": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400}


def parse_column(text: str) -> str | int:
    """Return a column index if `text` is a canonical decimal integer, otherwise a column name."""
    if text.isdecimal() and text == str(int(text)):
        return int(text)
    return text


def parse_separator(text: str) -> str:
    """Return the field separator, resolving the aliases for tab and space."""
    return {"tab": "\t", "\\t": "\t", "space": " "}.get(text, text)


def parse_positive_integer(text: str) -> int:
    """Return `text` as an integer of at least 1, or raise `ArgumentTypeError`."""
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a positive integer, got {text!r}")
    return int(text)


def parse_parameter_value(text: str) -> int | float | str | None:
    """Return the value of an estimator parameter: a number, None for "none", or else `text`."""
    try:
        return float(text) if re.search(r"[^\d+-]", text) else int(text)
    except ValueError:
        return None if text.lower() == "none" else text


def parse_duration(text: str) -> int | float | str | None:
    """Return a duration such as "7d" in seconds, or else `parse_parameter_value(text)`."""
    match = re.fullmatch(r"(\d+\.?\d*)([a-z]+)", text)
    if match and match[2] in _SECONDS_PER_UNIT:
        return float(match[1]) * _SECONDS_PER_UNIT[match[2]]
    return parse_parameter_value(text)


def parse_path(text: str) -> Path:
    """Return `text` as a path, with "~" expanded."""
    return Path(text).expanduser()


# Parameters of `read_edges`. An omitted option is not forwarded, so the Python default applies.
READER_OPTIONS: OptionSpecs = {
    "format": {
        "metavar": "NAME",
        "help": "input format, if the suffix is ambiguous: matrix, adjlist, gexf, pajek...",
    },
    "source": {
        "type": parse_column,
        "metavar": "COLUMN",
        "help": "source column, by name or zero-based index",
    },
    "target": {"type": parse_column, "metavar": "COLUMN", "help": "target column"},
    "weight": {"type": parse_column, "metavar": "COLUMN", "help": "weight column"},
    "time": {"type": parse_column, "metavar": "COLUMN", "help": "column of dates or Unix times"},
    "duplicates": {
        "choices": ["auto", "sum", "last", "mean", "max"],
        "help": "how to aggregate the weights of a pair (default: last for ratings, otherwise sum)",
    },
    "integer_ids": {"action": "store_true", "help": "parse ids as integers instead of strings"},
    "skip_missing": {"action": "store_true", "help": "skip rows with a missing source or target"},
    "separator": {
        "type": parse_separator,
        "metavar": "TEXT",
        "help": "field separator, such as ';', tab or space",
    },
    "header": {
        "action": argparse.BooleanOptionalAction,
        "help": "whether the first row contains column names",
    },
    "comments": {
        "action": argparse.BooleanOptionalAction,
        "help": "whether lines that start with # or %% are comments",
    },
    "decimal": {"choices": [".", ","], "metavar": "MARK", "help": "decimal separator: '.' or ','"},
    "encoding": {"metavar": "NAME", "help": "text encoding, if not UTF-8, UTF-16 or Windows-1252"},
    "sheet": {"metavar": "NAME", "help": "name of the worksheet"},
}
EXECUTION_OPTIONS: OptionSpecs = {
    "device": {"choices": ["cpu", "cuda"], "default": "cpu", "help": "default: cpu"},
    "n_jobs": {
        "type": int,
        "metavar": "N",
        "default": -1,
        "help": "number of threads (default: all cores)",
    },
}

_FLAG_NAME_OVERRIDES = {"random_state": "seed", "format": "input_format"}
# Estimator parameters that have a dedicated option, or do not apply to a single run.
_EXCLUDED_PARAMETERS = {*EXECUTION_OPTIONS, "random_state", "verbose", "warm_start"}
# One numpydoc entry: "names : type", followed by the indented first paragraph of its description.
_PARAMETER_PATTERN = re.compile(r"^(\w.*?) : (.*)((?:\n .*)+)", re.MULTILINE)
_SECTION_HEADER_PATTERN = re.compile(r"^(\w.*)\n-{3,}\n", re.MULTILINE)


def get_flag_name(parameter_name: str) -> str:
    """Return the flag for a Python parameter, such as "--n-jobs" for "n_jobs"."""
    return "--" + _FLAG_NAME_OVERRIDES.get(parameter_name, parameter_name).replace("_", "-")


def get_supplied_options(args: argparse.Namespace, names: Container[str]) -> dict[str, Any]:
    """Return the entries of `args` whose parameter name is in `names`."""
    return {name: value for name, value in vars(args).items() if name in names}


def build_estimator_options(class_name: str) -> OptionSpecs:
    """Return an option for each scalar parameter of the estimator "ComE" or "BiNE".

    The help text is the first sentence of the parameter's docstring entry, followed by its type.
    """
    options: OptionSpecs = {}
    section = _read_parameters_section(class_name)
    for names, type_description, description in _PARAMETER_PATTERN.findall(section):
        if not re.match(r"int|float|bool|\{", type_description):
            continue  # An object, such as a transformer, has no command-line representation.

        first_sentence = " ".join(description.split()).split(". ")[0].rstrip(".")
        help_text = re.sub('[`"]', "", f"{first_sentence} [{type_description}]").replace("%", "%%")
        spec: dict[str, Any]
        if type_description.startswith("bool"):
            spec = {"action": argparse.BooleanOptionalAction, "help": help_text}
        elif "timedelta" in type_description:
            help_text = help_text.replace("float, timedelta", "seconds, 30min, 12h, 7d, 2w")
            spec = {"type": parse_duration, "metavar": "DURATION", "help": help_text}
        else:
            spec = {"type": parse_parameter_value, "metavar": "X", "help": help_text}
        for name in names.split(", "):
            if name not in _EXCLUDED_PARAMETERS:
                options[name] = spec
    return options


def _read_parameters_section(class_name: str) -> str:
    """Return the "Parameters" section of an estimator's docstring.

    The source file is parsed instead of imported, because the import loads scikit-learn and numba.
    """
    path = Path(__file__).parents[1] / f"_{class_name.lower()}" / "estimator.py"
    class_node = next(
        node
        for node in ast.parse(path.read_bytes()).body
        if isinstance(node, ast.ClassDef) and node.name == class_name
    )
    # The split yields the summary, followed by the title and the body of each section.
    parts = _SECTION_HEADER_PATTERN.split(str(ast.get_docstring(class_node)))
    return parts[parts.index("Parameters") + 1]
