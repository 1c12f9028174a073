"""Run the examples in the README and the docs, and check their relative links."""

import re
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parent.parent
PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]


def extract_examples(page):
    """Return the source of each ```python block. A ```py block is displayed but not run."""
    return re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def extract_heading_anchors(page):
    """Return the anchor that GitHub generates for each heading of a Markdown page."""
    headings = re.findall(r"^#+ (.+)$", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def is_valid_link(page, link):
    """Return whether the file and the optional anchor of a relative link in `page` exist."""
    relative_path, _, anchor = link.partition("#")
    target = page.parent / relative_path if relative_path else page
    return target.exists() and (not anchor or anchor in extract_heading_anchors(target))


@pytest.mark.parametrize(
    "page", [page for page in PAGES if extract_examples(page)], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    namespace = {"__name__": "__main__"}
    for example in extract_examples(page):
        exec(compile(example, page.name, "exec"), namespace)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    links = re.findall(r"\]\((?!http)([^)]+)\)", page.read_text(encoding="utf-8"))
    broken_links = [link for link in links if not is_valid_link(page, link)]
    assert broken_links == []
