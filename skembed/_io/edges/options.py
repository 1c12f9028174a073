"""The options that `read_edges` passes to the reader of each format."""

from dataclasses import dataclass

from skembed._graph.columns import EdgeOptions


@dataclass(frozen=True)
class ReadOptions(EdgeOptions):
    """The parameters of `read_edges` that affect parsing. None means that a value is inferred."""

    format: str | None = None
    separator: str | None = None
    header: bool | None = None
    comments: bool | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | int | None = None
