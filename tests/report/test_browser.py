"""Tests of what a report shows and does in a browser."""

import shutil
from contextlib import contextmanager

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from skembed import BiNE, ComE, Graph, datasets, write_report

pytestmark = pytest.mark.slow

BROWSER_COMMANDS = ["chromium", "chromium-browser", "google-chrome"]
MARKUP_TEXTS = [
    "</script><script>alert(1)</script>",
    "<img src=x onerror=alert(2)>",
    "<b>\"double\" & 'single'</b>",
    "<a href='x'>&lt;%{x}{{ 1 }}</a>",
    "<!--<script>",
]


@pytest.fixture(scope="module")
def browser():
    executable = next(filter(None, map(shutil.which, BROWSER_COMMANDS)), None)
    if executable is None:
        pytest.skip(f"none of {BROWSER_COMMANDS} is on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)


@contextmanager
def open_report(browser, path):
    """Yield the page of a file. A console error, a dialog or a network request fails the test."""
    problems, urls = [], []
    with browser.new_context(offline=True, viewport={"width": 1200, "height": 900}) as context:
        context.set_default_timeout(120_000)  # Milliseconds. Other jobs may share the CPU.
        page = context.new_page()
        page.on("console", lambda entry: entry.type == "error" and problems.append(entry.text))
        page.on("pageerror", lambda error: problems.append(error.message))
        page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: urls.append(request.url))
        page.goto(path.as_uri())
        page.wait_for_selector("#map .point", state="attached")
        yield page
    assert problems == []
    assert [url for url in urls if not url.startswith(("data:", "blob:"))] == [path.as_uri()]


@pytest.fixture(scope="module")
def clique_page(browser, cliques, tmp_path_factory):
    network, model, table = cliques
    path = tmp_path_factory.mktemp("cliques") / "report.html"
    label = model.labels_[list(network).index("7-2")]
    write_report(model, path, network, table, community_names={label: "Ring"})
    with open_report(browser, path) as page:
        yield page


def get_column(page, table_id, header):
    headers = page.locator(f"#{table_id} th").all_text_contents()
    selector = f"#{table_id} td:nth-child({headers.index(header) + 1})"
    return page.locator(selector).all_text_contents()


def search_for(page, query):
    page.evaluate("document.querySelector('output').value = ''")
    page.get_by_role("searchbox").fill(query)
    page.keyboard.press("Enter")
    return page.locator("output:not(:empty)").text_content()


def get_center(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def hover_over_match(page):
    """Move the pointer to the tip of the search arrow, and return the lines of the tooltip."""
    page.locator("#map").scroll_into_view_if_needed()
    x, y = get_center(page.locator("#map .annotation[data-index='0'] .bg"))
    page.mouse.move(x - 45, y + 45)
    page.wait_for_selector("#map .hovertext")
    return page.locator("#map .hovertext .line").all_text_contents()


def test_table_sorts_by_number(clique_page):
    page, table_id = clique_page, clique_page.locator("details[open] table").get_attribute("id")
    page.locator(f"#{table_id} th", has_text="Size").dblclick()
    assert get_column(page, table_id, "Size") == ["5", "7", "9", "12", "100"]
    page.locator(f"#{table_id} th", has_text="fraud").click()
    assert get_column(page, table_id, "fraud")[0] == "28.6%"
    assert get_column(page, table_id, "Top members")[0].startswith("7-0, ")


def test_search_points_at_node(clique_page):
    assert search_for(clique_page, "7-2") == "7-2 is in community Ring, of 7 nodes."
    assert hover_over_match(clique_page) == ["7-2", "Community: Ring", "Degree: 6", "fraud: 1"]
    assert search_for(clique_page, "absent") == "No id matches."


def test_color_menu_switches_from_column_to_community(clique_page):
    def count_nodes_by_color():
        colors = clique_page.locator("#map .point").evaluate_all(
            "all => all.map(p => p.style.fill)"
        )
        return sorted(np.unique(colors, return_counts=True)[1])

    assert count_nodes_by_color() == [2, 131]
    clique_page.locator("#map .updatemenu-header").click()
    clique_page.locator("#map .updatemenu-dropdown-button", has_text="community").click()
    clique_page.wait_for_selector("#map .colorbar", state="detached")
    assert count_nodes_by_color() == [5, 7, 9, 12, 100]


def test_treemap_opens_to_children(browser, path):
    model = ComE(8, random_state=0).fit(nx.grid_2d_graph(20, 20))
    write_report(model, path)
    get_tiles = "[...document.querySelectorAll('#treemap .slice')].map(t => t.__data__.data.id)"
    with open_report(browser, path) as page:
        tile = page.locator("#treemap .slice").nth(1)
        tile_id = tile.evaluate("tile => tile.__data__.data.id")
        tile.click(position={"x": 8, "y": 8})
        page.wait_for_function(f"() => {get_tiles}.filter(id => id.startsWith('0/')).length === 1")
        actual = {tile for tile in page.evaluate(get_tiles) if tile.startswith("1/")}
    members = model.hierarchy_[0] == int(tile_id.removeprefix("0/"))
    assert actual == {f"1/{label}" for label in model.hierarchy_[1, members]}


def test_come_markup_stays_text(browser, path):
    network = nx.relabel_nodes(nx.ring_of_cliques(2, 5), dict(enumerate(MARKUP_TEXTS)))
    model = ComE(4, n_communities=2, random_state=0).fit(network)
    table = pd.DataFrame({MARKUP_TEXTS[3]: MARKUP_TEXTS[1]}, MARKUP_TEXTS)
    names = {model.labels_[0]: MARKUP_TEXTS[2]}
    write_report(model, path, network, table, community_names=names, title=MARKUP_TEXTS[0])

    with open_report(browser, path) as page:
        assert page.title() == page.locator("h1").text_content() == MARKUP_TEXTS[0]
        labels = page.locator("#map .annotation-text").all_text_contents()
        assert [label for label in labels if "<" in label] == [MARKUP_TEXTS[2], *MARKUP_TEXTS]
        members = "".join(get_column(page, f"level-{model.default_level_}", "Top members"))
        assert all(text in members for text in MARKUP_TEXTS)
        assert MARKUP_TEXTS[2] in page.locator("#treemap").text_content()
        assert MARKUP_TEXTS[2] in page.locator("#link-heatmap .ytick").all_text_contents()
        assert search_for(page, MARKUP_TEXTS[3]).startswith(
            f"{MARKUP_TEXTS[3]} is in community <b>"
        )
        lines = hover_over_match(page)
        assert (lines[0], lines[-1]) == (MARKUP_TEXTS[3], f"{MARKUP_TEXTS[3]}: {MARKUP_TEXTS[1]}")
        assert page.locator("body img, body a").count() == 0


def test_bine_neighbors_and_recommendations_match_model(browser, path):
    matrix = datasets.make_bipartite_communities(200, 100, 4, random_state=0)[0]
    item_ids = [*MARKUP_TEXTS, *(f"item-{index}" for index in range(95))]
    graph = Graph(matrix, [f"user-{index}" for index in range(200)], item_ids)
    model = BiNE(16, random_state=0).fit(graph)
    write_report(model, path, graph)

    with open_report(browser, path) as page:
        neighbors = ", ".join(model.similar_columns(item_ids[0], 5)["similar"])
        assert search_for(page, item_ids[0]) == f"{item_ids[0]} is nearest to {neighbors}."
        users = list(dict.fromkeys(get_column(page, "samples", "User")))
        expected = model.recommendations(rows=users, n=3)["column"].tolist()
        assert get_column(page, "samples", "Item") == expected
        assert page.locator("body img, body a").count() == 0
