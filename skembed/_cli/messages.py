"""Formatting of single-line messages, with Python parameters rendered as command-line flags."""

import shlex
import sys

from skembed._cli.options import get_flag_name
from skembed._utils.messages import ErrorMessage, Option


def print_message(message: str) -> None:
    """Print `message` to standard error as a single line, prefixed with the program name."""
    print("skembed:", *message.splitlines(), file=sys.stderr)


def show_warning(message: Warning | str, *args: object, **kwargs: object) -> None:
    """Print a warning without its category or source location. Replaces `warnings.showwarning`."""
    print_message(f"warning: {ErrorMessage(message).format_for_cli(format_flag)}")


def format_error(error: Exception) -> str:
    """Return the message for `error`, or its `repr` if its type indicates an internal error."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, MemoryError) and not str(error):
        return "Out of memory."
    if isinstance(error, ValueError | ImportError | MemoryError | RuntimeError):
        return ErrorMessage(error).format_for_cli(format_flag)
    return repr(error)


def format_flag(option: Option) -> str:
    """Return the shell-quoted command-line equivalent of a Python keyword argument."""
    name, value = option
    if option == ("bipartite", True):
        return "'skembed bine'"
    if value is None or value is False:
        return get_flag_name(f"no_{name}")
    if value is True or value is ...:
        return get_flag_name(name)

    text = "tab" if value == "\t" else str(value)
    # An unquoted "." or "," would look like the punctuation of the surrounding sentence.
    quoted_text = f"'{text}'" if text in (".", ",") else shlex.quote(text)
    # argparse parses a separate argument that starts with "-" as another flag.
    separator = "=" if text.startswith("-") else " "
    return get_flag_name(name) + separator + quoted_text


def format_count(count: int, singular: str, plural: str | None = None) -> str:
    """Return `count` with its noun, such as "1,200 edges". `plural` defaults to appending "s"."""
    if count == 1:
        return f"1 {singular}"
    return f"{count:,} {plural or singular + 's'}"
