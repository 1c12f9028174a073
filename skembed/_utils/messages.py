"""Structured error messages, whose parameters the command-line interface formats as flags."""

from collections.abc import Callable
from typing import NamedTuple, Self


class Option(NamedTuple):
    """A parameter in a message, formatted as ``name=value``, or as ``name`` without a value."""

    name: str
    value: object = ...

    def __str__(self) -> str:
        return self.name if self.value is ... else f"{self.name}={self.value!r}"


class Placeholder(str):
    """An `Option` value that the user must substitute, such as COLUMN. It is printed unquoted."""

    __repr__ = str.__str__


class PythonOnly(str):
    """A message part that applies only to the Python API. The command-line interface omits it."""


class ErrorMessage(str):
    """An error or warning message that retains the parts from which it was concatenated.

    A part is a string, an `Option`, another `ErrorMessage`, or an exception, which contributes its
    own message.

    >>> error = ValueError(ErrorMessage("Ambiguous header. Pass ", Option("header", False), "."))
    >>> print(error)
    Ambiguous header. Pass header=False.
    >>> ErrorMessage("Cannot read edges.csv. ", error).options
    [Option(name='header', value=False)]
    """

    parts: list[str | Option]

    def __new__(cls, *parts: str | Option | BaseException) -> Self:
        flattened_parts: list[str | Option] = []
        for part in parts:
            if isinstance(part, BaseException):
                part = _get_exception_message(part)
            if isinstance(part, ErrorMessage):
                flattened_parts.extend(part.parts)
            else:
                flattened_parts.append(part)
        message = super().__new__(cls, "".join(map(str, flattened_parts)))
        message.parts = flattened_parts
        return message

    @property
    def options(self) -> list[Option]:
        """The `Option` parts of the message, in order."""
        return [part for part in self.parts if isinstance(part, Option)]

    def format_for_cli(self, format_option: Callable[[Option], str]) -> str:
        """Return the message without `PythonOnly` parts, with `format_option` applied."""
        return "".join(
            format_option(part) if isinstance(part, Option) else part
            for part in self.parts
            if not isinstance(part, PythonOnly)
        )


def make_ambiguity_error(cause: str, parameter: str, *values: object) -> ValueError:
    """Return the error for ambiguous input, which lists the `values` of `parameter` to pass.

    >>> print(make_ambiguity_error("Column 2 holds Unix times.", "weight", None, 2))
    Column 2 holds Unix times. Use weight=None or weight=2.
    """
    alternatives: list[str | Option] = []
    for value in values:
        if alternatives:
            alternatives.append(" or ")
        alternatives.append(Option(parameter, value))
    return ValueError(ErrorMessage(cause, " Use ", *alternatives, "."))


def _get_exception_message(error: BaseException) -> str:
    """Return the `ErrorMessage` among the arguments of `error`, or else `str(error)`."""
    for argument in error.args:
        if isinstance(argument, ErrorMessage):
            return argument
    return str(error)
