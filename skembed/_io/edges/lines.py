"""The parsing steps that the line-oriented graph formats share."""

import re
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

from skembed._graph.columns import N_SAMPLE_ROWS
from skembed._io.edges.delimited import PADDING, infer_separator
from skembed._io.edges.options import ReadOptions

# networkx writes tuple ids, such as (0, 1) and ((0, 1), 2), unquoted.
_TUPLE_ID_PATTERN = r"\((?=[^()]*[,(])(?:[^()]|\([^()]*\))*\)"
_STRING_LITERAL_PATTERN = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
# A comment line, or an inline comment. "C#" is an id, and a "#" in an attribute dict is text.
_COMMENT_PATTERN = re.compile(r"^\s*#.*|\s#(?!.*\}\s*$)(\s.*|$)")
_ATTRIBUTE_DICT_PATTERN = re.compile(r"""(?<=[\s,;|:])\{(|['"\d].*)\}$""")
_DICT_TOKEN_PATTERN = re.compile(rf"""{_STRING_LITERAL_PATTERN}|[^][(){{}},'"]+|.""")
_DICT_ITEM_PATTERN = re.compile(r"""\s*(['"])(.*?)\1:\s*(?:(?:np\.\w+|Decimal)\((.*)\)|(.*))""")


class Line(NamedTuple):
    """A line's number (from 1), and its text without padding."""

    number: int
    text: str


def split_lines(text: str, comment_pattern: re.Pattern[str] | None = None) -> list[Line]:
    """Split `text` at LF, CRLF and CR, remove any comments, and return the non-blank lines."""
    # str.splitlines would also split at characters such as U+2028, which are valid in ids.
    lines: Iterable[str] = re.split(r"\r\n?|\n", text)
    if comment_pattern is not None:
        lines = (comment_pattern.sub("", line) for line in lines)
    numbered_lines = enumerate((line.strip(PADDING) for line in lines), start=1)
    return [Line(number, line) for number, line in numbered_lines if line]


def split_uncommented_lines(text: str, options: ReadOptions) -> list[Line]:
    """Return `split_lines` of `text`, without "#" comments unless `options.comments` is False."""
    return split_lines(text, None if options.comments is False else _COMMENT_PATTERN)


def get_separator_sample(lines: Iterable[str]) -> list[str]:
    """Return up to `N_SAMPLE_ROWS` of the `lines` that may have several cells.

    Tuple ids and attribute dicts are masked, because their commas are not separators.
    """
    masked_lines = (
        re.sub(_TUPLE_ID_PATTERN, "x", _ATTRIBUTE_DICT_PATTERN.sub("x", line)) for line in lines
    )
    candidates = (line for line in masked_lines if re.search(r"[\s,;|]|::", line))
    return list(islice(candidates, N_SAMPLE_ROWS))


def choose_separator(lines: Iterable[Line], options: ReadOptions) -> str:
    """Return `options.separator`, or else the separator that is inferred from `lines`."""
    return options.separator or infer_separator(get_separator_sample(line.text for line in lines))


def split_cells(line: str, separator: str) -> list[str]:
    """Return the non-empty cells of `line`. A quoted cell or a tuple id may contain `separator`.

    The separator " " matches any whitespace.
    """
    if '"' in line or "(" in line:
        boundary = r"\s" if separator == " " else re.escape(separator)
        cell_end = rf"(?= *(?:{boundary}|$))"
        pattern = (
            rf' *"((?:[^"]|"")*)"{cell_end}| *({_TUPLE_ID_PATTERN}){cell_end}'
            rf"|{boundary}|((?:(?!{boundary}).)+)"
        )
        cells = [
            quoted.replace('""', '"') or tuple_id or plain
            for quoted, tuple_id, plain in re.findall(pattern, line)
        ]
    else:
        cells = line.split(None if separator == " " else separator)
    return [stripped_cell for cell in cells if (stripped_cell := cell.strip(PADDING))]


def split_edge_line(
    line: Line, separator: str, n_nodes: int
) -> tuple[list[str], dict[str, object]]:
    """Split a line of `n_nodes` ids and an optional weight or attribute dict into those parts."""
    dict_match = _ATTRIBUTE_DICT_PATTERN.search(line.text)
    cells = split_cells(line.text[: dict_match.start()] if dict_match else line.text, separator)
    if len(cells) == n_nodes:
        return cells, _parse_attribute_dict(dict_match[1]) if dict_match else {}
    if len(cells) == n_nodes + 1 and not dict_match:
        return cells[:-1], {"weight": cells[-1]}
    expected = "a neighbor" if n_nodes == 1 else "two nodes"
    raise ValueError(
        f"Line {line.number}: expected {expected} and an optional weight or attribute dict, "
        f"separated by {separator!r}, got {line.text!r:.100}."
    )


def _parse_attribute_dict(body: str) -> dict[str, object]:
    """Map each string key in the `repr` of a dict, without its braces, to the text of its value.

    `ast.literal_eval` would fail on values such as ``nan`` and ``datetime.date(2030, 1, 1)``.
    """
    items = [""]
    depth = 0
    for token in _DICT_TOKEN_PATTERN.findall(body):
        depth += (token in "([{") - (token in ")]}")
        if token == "," and depth == 0:
            items.append("")
        else:
            items[-1] += token
    matches = filter(None, map(_DICT_ITEM_PATTERN.fullmatch, items))
    return {match[2]: (match[3] or match[4] or "").strip("'\" ") for match in matches}
