"""The parsing steps for XML documents and character references."""

import html
import re
from xml.etree import ElementTree


def parse_graph_document(
    text: str, format_name: str
) -> tuple[ElementTree.Element, ElementTree.Element]:
    """Return the root of the XML document `text` and its only <graph> child, in any namespace."""
    try:
        root = ElementTree.fromstring(text.strip())
    except ElementTree.ParseError as error:
        raise ValueError(f"Expected {format_name}, got malformed XML: {error}.") from error
    graph_elements = root.findall("{*}graph")
    if len(graph_elements) != 1:
        raise ValueError(f"Expected 1 top-level {format_name} graph, got {len(graph_elements)}.")
    return root, graph_elements[0]


def unescape_references(text: str) -> str:
    """Replace character references such as &#233; and &quot;, but not the "&copy" in a URL."""
    return re.sub(r"&#?\w+;", lambda match: html.unescape(match[0]), text)
