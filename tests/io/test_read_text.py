"""Tests of `read_edges` on delimited text."""

import bz2
import csv
import gzip
import json
import lzma
import re
import zipfile
from collections import Counter
from functools import partial
from pathlib import Path

import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from skembed import read_edges
from tests.graph.test_graph import get_edge_weights

SAMPLE_DIRECTORY = Path(__file__).parent.parent / "data" / "edge-lists"
SAMPLE_CASES = json.loads((SAMPLE_DIRECTORY / "expected.json").read_text(encoding="utf-8"))
VALID_SAMPLES = [name for name, case in SAMPLE_CASES.items() if "edges" in case]
MALFORMED_SAMPLES = [name for name, case in SAMPLE_CASES.items() if "edges" not in case]
# For each ambiguous sample, the options that its successive errors must suggest.
SAMPLE_REMEDIES = {
    "pivot-numeric-ids.csv": [{"header": True}, {"format": "matrix"}],
    "matrix-unlabeled-rectangular.txt": [{"format": "matrix"}],
    "order-lines.csv": [{"source": "CustomerID", "target": "StockCode"}],
    "sociopatterns.dat": [{"source": 1, "target": 2}],
    "neighbors.txt": [{"format": "adjlist"}],
    "routes-no-header.dat": [{"source": 2, "target": 4}],
}
TWO_EDGES = {("a", "b"): 2.5, ("b", "c"): 1}
NUMERIC_ID_EDGES = {("1", "2"): 2.5, ("2", "3"): 1}
BIPARTITE_OPTION = {"bipartite": True}
ENDPOINT_OPTIONS = {"source": 1, "target": 2}


def read_with_remedies(read_graph, remedies):
    """Check that `read_graph` suggests each of `remedies` in turn, and return the final graph."""
    options = {}
    for remedy in remedies:
        with pytest.raises(ValueError, match=r"[Uu]se \w+=") as exc_info:
            read_graph(**options)
        for name, value in remedy.items():
            # The message has either the value, or an uppercase placeholder such as COLUMN.
            exc_info.match(rf"\b{name}=({re.escape(repr(value))}|[A-Z]{{2,}})(?!\w)")
        options |= remedy
    return read_graph(**options)


@pytest.fixture
def read_text(tmp_path):
    """A function that writes a string or bytes to a file, and reads it as a directed graph."""

    def write_and_read(text, **options):
        path = tmp_path / "edges.txt"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_edges(path, **{"directed": True, **options})

    return write_and_read


@pytest.mark.parametrize("name", VALID_SAMPLES)
def test_sample_file_yields_expected_graph(name):
    case = SAMPLE_CASES[name]
    assert name not in SAMPLE_REMEDIES or case["may_be_ambiguous"]
    read_sample = partial(read_edges, SAMPLE_DIRECTORY / name, bipartite=case["bipartite"])
    graph = read_with_remedies(read_sample, SAMPLE_REMEDIES.get(name, []))

    expected = {(source, target): weight for source, target, weight in case["edges"]}
    if not case["bipartite"]:
        expected |= {(target, source): weight for (source, target), weight in expected.items()}
    expected_row_ids = {source for source, _ in expected} | set(case.get("isolated_nodes", []))
    assert get_edge_weights(graph) == expected
    assert set(graph.row_ids) == expected_row_ids
    assert graph.bipartite == case["bipartite"]


@pytest.mark.parametrize("name", MALFORMED_SAMPLES)
def test_malformed_sample_file_reports_line_number(name):
    with pytest.raises(ValueError, match=f"Line {SAMPLE_CASES[name]['error_line_number']}:"):
        read_edges(SAMPLE_DIRECTORY / name)


@pytest.mark.parametrize("line_ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a|b|2.5\nb|c|1", TWO_EDGES),
        ("a;b;2,5\nb;c;1\n", TWO_EDGES),
        ("sep=;\na;b;2,5\nb;c;1\n", TWO_EDGES),
        ('"SOURCE", "Target", "edge weight"\n"a", "b", "2,5"\n"b", "c", "1"\n', TWO_EDGES),
        ("\n\na , b , 2.5\n\n , ,\nb,c,1\n\n", TWO_EDGES),
        ("a,b,2.5,\nb,c,1\n", TWO_EDGES),
        ("Survey: who, whom; and why\nBy,Ana\nfrom,to,weight\na,b,2.5\nb,c,1\n", TWO_EDGES),
        ("Ends,,Values\nfrom,to,weight\na,b,2.5\nb,c,1\n", TWO_EDGES),
        ("My graph\n\na,b,2.5\nb,c,1\n", TWO_EDGES),
        ("weight,person,friend\n2.5,a,b\n1,b,c\n", TWO_EDGES),
        (",von,nach,Gewicht\n0,a,b,2.5\n1,b,c,1\n", TWO_EDGES),
        ("# weight,source,target\n2.5,a,b\n# a note\n1,b,c\n", TWO_EDGES),
        ("  1   2  2.5\n# two words\n2\t3 1 \n", NUMERIC_ID_EDGES),
        ("#Nodes: 3 Edges: 2\n1 2\t2.5\n2 3\t1\n", NUMERIC_ID_EDGES),
        ("1 2 2,5\n2 3 1,0\n", NUMERIC_ID_EDGES),
        ("de a poids\n1 2 2.5\n2 3 1\n", NUMERIC_ID_EDGES),
        ("1,2,3\n2,3,1\n3,1,1\n", {("1", "2"): 3, ("2", "3"): 1, ("3", "1"): 1}),
        ("person1,person2\nAna,Bo\n", {("Ana", "Bo"): 1}),
        ("from,to,5\nto,be,2\n", {("from", "to"): 5, ("to", "be"): 2}),
        ("#ai,#ml\n#ml,C#\n", {("#ai", "#ml"): 1, ("#ml", "C#"): 1}),
        ('"x::y"::b::2\n', {("x::y", "b"): 2}),
        ('"New  York" Bo\n', {("New  York", "Bo"): 1}),
        ("Doe, J\tRoe, K\n", {("Doe, J", "Roe, K"): 1}),
        ("a;b;1.234,5\nb;c;1.000\n", {("a", "b"): 1234.5, ("b", "c"): 1000}),
        ("a,b,1.234\n", {("a", "b"): 1.234}),
        ("from_uid,to_uid,relation\na,b,knows\n", {("a", "b"): 1}),
        ("row_id,gene_a,gene_b\n1,7,8\n", {("7", "8"): 1}),
        ("day,teller,hearer\n2031-01-10,a,b\n", {("a", "b"): 1}),
        ("subject,predicate,object\na,knows,b\n", {("a", "b"): 1}),
        (":START_ID(User),since,:END_ID(User),:TYPE\na,2030,b,KNOWS\n", {("a", "b"): 1}),
        ("start,end,caller,callee\n5,9,a,b\n", {("a", "b"): 1}),
        ("shop,sku,units\na,b,2.5\nb,c,1\n", TWO_EDGES),
        ("from,to,year\na,b,2031\n", {("a", "b"): 1}),
        ("from,to,at\na,b,1700000000\n", {("a", "b"): 1}),
        ("user1,user2\nuser2,user3\n", {("user1", "user2"): 1, ("user2", "user3"): 1}),
        ('"from" "to" "weight"\n"7" "1" "2" 2.5\n"9" "2" "3" 1\n', NUMERIC_ID_EDGES),
        (",0,1,2\n0,1,2,2.5\n1,2,3,1\n", NUMERIC_ID_EDGES),
        ("0,1,2\na,b,2.5\nb,c,1\n", TWO_EDGES),
        ("0,1\n1,2\n", {("0", "1"): 1, ("1", "2"): 1}),
        ("a b {'weight': np.float64(2.5), 'color': 'a, b'}\nb c {}\n", TWO_EDGES),
        ("(0, 1) (1, 1) 2\n", {("(0, 1)", "(1, 1)"): 2}),
        ("a,b,6\nb,c,1\na,b,-3.5\nc,a,.3\nc,a,-.1\nc,a,-.2\n", TWO_EDGES),
        ("% asym dynamic\n1 2 +1 5\n2 3 +1 6\n1 2 -1 7\n", {("2", "3"): 1}),
        ("% sym dynamic\n1 2 1 5\n2 3 1 6\n2 1 -1 7\n", {("2", "3"): 1, ("3", "2"): 1}),
        (",a,b,c\na,,2.5,\nb,,,1\nc,,,\n", TWO_EDGES),
        ("who;a;b;c\na;0;2,5;0\nb;0;0;1\nc;0;0;0\n", TWO_EDGES),
        (",c,a,b\na,0,0,2.5\nb,1,0,0\nc,0,0,0\n", TWO_EDGES),
        ("a b c\na 0 2.5 0\nb 0 0 1\nc 0 0 0\n", TWO_EDGES),
        ("a,b,c\n0,2,0\n2,0,0\n0,0,0\n", {("a", "b"): 2, ("b", "a"): 2}),
        (",a,b,all\na,,2,\nb,,,1\nall,,,\n", {("a", "b"): 2, ("b", "all"): 1}),
        ("0 0 2\n0 0 0\n2 0 0\n", {("0", "2"): 2, ("2", "0"): 2}),
        ("# a note \n% a note \n" * 150 + "# # # " * 50 + "\n1 2 2.5\n2 3 1\n", NUMERIC_ID_EDGES),
        ("0 1 1\n0 0 1\n0 0 0\n", {("0", "1"): 1, ("0", "2"): 1, ("1", "2"): 1}),
        ("name\tflux\na (pp) b\t2.5\nb (interacts with) c\t1\n", TWO_EDGES),
        ("SUID,name,selected,weight\n7,a (pp) b,false,2.5\n9,b (pp) c,false,1\n", TWO_EDGES),
        ("from,to,w\na,b,6\nb,c,1\na,b,−1\na,b,(1.5)\na,b,1-\n", TWO_EDGES),
        ("  1 2 2.5 \n" + "  2 3 0.03125 \n  2 3 0 \n" * 32 + "  2 3 0 \n" * 99, NUMERIC_ID_EDGES),
        ("from,to,p_value\na,b,0.01\n", {("a", "b"): 1}),
        ("# source target weight\n2 3\n1 2 2.5\n", NUMERIC_ID_EDGES),
        ("%MatrixMarket matrix coordinate real general\n3 3 2\n1 2 2.5\n2 3 1\n", NUMERIC_ID_EDGES),
        ('"","X7","X2","a.b"\n"7",0,2,0\n"2",0,0,0\n"a b",0,0,0\n', {("7", "2"): 2}),
        ('"a.b" "c"\n"a b" 0 2\n"c" 0 0\n', {("a b", "c"): 2}),
        (",V1,V2,V3,V4\n1,0,2.5,0,0\n2,0,0,1,0\n3,0,0,0,0\n4,0,0,0,0\n", NUMERIC_ID_EDGES),
        ("07,7\n7,12345678901\n", {("07", "7"): 1, ("7", "12345678901"): 1}),
    ],
)
def test_dialect_and_layout_are_inferred(read_text, text, expected, line_ending):
    assert get_edge_weights(read_text(text.replace("\n", line_ending))) == expected


@pytest.mark.parametrize(
    ("text", "remedies", "expected"),
    [
        ("a,b,1700000000\n", [{"weight": None}], {("a", "b"): 1}),
        ("a,b,1700000000000\n", [{"weight": 2}], {("a", "b"): 1.7e12}),
        ("a,b,NA\nc,d,1\n", [{"weight": None}], {("a", "b"): 1, ("c", "d"): 1}),
        (",a,b,c\na,0,x,0\nb,0,0,1\nc,0,0,0\n", [{"weight": None}], {("a", "b"): 1, ("b", "c"): 1}),
        ("from,to,count,score\na,b,2,3\n", [{"weight": "score"}], {("a", "b"): 3}),
        ("a;b;1.234\n", [{"decimal": ","}], {("a", "b"): 1234}),
        ("a\tb\t1,234\n", [{"decimal": ","}], {("a", "b"): 1.234}),
        ("a,b;c\n", [{"separator": ";"}], {("a,b", "c"): 1}),
        ("a b 2,5\nb c 1,0\n", [{"separator": " "}], TWO_EDGES),
        ("wer,wen\na,b\n", [{"header": True}], {("a", "b"): 1}),
        ("c,d\na,b\n", [{"header": False}], {("a", "b"): 1, ("c", "d"): 1}),
        ("from,to\n# a,b\nb,c\n", [{"comments": True}], {("b", "c"): 1}),
        ("from,to\n%,b\n", [{"comments": False}], {("%", "b"): 1}),
        ("a,b\n# a,b\n", [{"comments": False}], {("a", "b"): 1, ("# a", "b"): 1}),
        ("1 2\n#2 3\n", [{"comments": True}], {("1", "2"): 1}),
        ("% bip unweighted\n1 1\n", [BIPARTITE_OPTION], {("1", "1"): 1}),
        ("user,item\n1,1\n2,1\n", [BIPARTITE_OPTION], {("1", "1"): 1, ("2", "1"): 1}),
        ("user,item\n1,2\n2,3\n", [{"bipartite": False}], {("1", "2"): 1, ("2", "3"): 1}),
        ("id,x,y\n1,2,3\n", [{"source": "x", "target": "Y"}], {("2", "3"): 1}),
        ("tx,x,y\n7,1,2\n8,1,2\n9,1,2\n", [ENDPOINT_OPTIONS], {("1", "2"): 3}),
        ("1900000020 1 2\n1900000040 1 2\n", [ENDPOINT_OPTIONS], {("1", "2"): 2}),
        ("a,knows,b\nb,knows,c\n", [{"source": 0, "target": 2}], {("a", "b"): 1, ("b", "c"): 1}),
        ("ZZ,77,a,10,b,20\n", [{"source": 2, "target": 4}], {("a", "b"): 1}),
        ("tx_id,date,giver,taker,amount\n1,2031-01-01,a,b,9\n", [{"source": 2, "target": 3}],
         {("a", "b"): 1}),
        ("1 2 3\n2 3\n", [{"format": "adjlist"}], {("1", "2"): 1, ("1", "3"): 1, ("2", "3"): 1}),
        ("a\tb c\td\nd\ta\n", [{"format": "adjlist"}, {"separator": "\t"}],
         {("a", "b c"): 1, ("a", "d"): 1, ("d", "a"): 1}),
        ("0 0 0 5\n0 0 0 0\n", [{"format": "matrix"}, BIPARTITE_OPTION], {("0", "3"): 5}),
        (",x,y,z\nu,,4,\nv,,,\n", [BIPARTITE_OPTION], {("u", "y"): 4}),
        ("who,7,8\n1,0,4\n", [{"header": True}, {"format": "matrix"}, BIPARTITE_OPTION],
         {("1", "8"): 4}),
        ("shop,tea,milk,rice\nu,2.0,0E-1,0.0\nv,,1.0,\n", [BIPARTITE_OPTION],
         {("u", "tea"): 2, ("v", "milk"): 1}),
        ("shop,tea,milk\nu,2.0,0.0\nv,0.0,1.0\n", [{"format": "matrix"}, BIPARTITE_OPTION],
         {("u", "tea"): 2, ("v", "milk"): 1}),
        ("0.0e+00,1.0e+00,1.0e+00,1.0e+00\n1.0e+00,2.0e+00,2.0e+00,2.0e+00\n",
         [{"format": "edge_index"}], {("0", "1"): 1, ("1", "2"): 3}),
        (",0,1,2,3\n0,5,6,6,6\n1,6,7,7,7\n", [{"format": "edge_index"}],
         {("5", "6"): 1, ("6", "7"): 3}),
        ("a,b\n".encode("utf-16-le"), [{"encoding": "utf-16-le"}], {("a", "b"): 1}),
        ("、,b\n".encode("cp932"), [{"encoding": "cp932"}], {("、", "b"): 1}),
    ],
)  # fmt: skip
def test_suggested_options_resolve_ambiguity(read_text, text, remedies, expected):
    assert get_edge_weights(read_with_remedies(partial(read_text, text), remedies)) == expected


def test_missing_endpoint_error_suggests_skip_missing(read_text):
    read_graph = partial(read_text, "from,to,w\na,b,2.5\n,c,x\nb,,\nb,c,1\n")
    with pytest.warns(UserWarning, match="Skipped 2 of 4 rows"):
        graph = read_with_remedies(read_graph, [{"skip_missing": True}])
    assert get_edge_weights(graph) == TWO_EDGES


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no edges"),
        ("# a note\n", "no edges"),
        ("source,target\n", "no edges"),
        ("source,target\n# a note\n,\n", "no edges"),
        ("a\nb\n", "Line 1: expected a row of a table with 2 columns"),
        ("a\nb,c\nc,d\n", "Line 1"),
        ("a,b\nsource,target\nb,c\n", "Line 1"),
        ("Ana María,Bo\nBo,Ana\nNew York\n", "Line 3.*2 columns"),
        ("from,to,weight\na,b,2,5\n", "Line 2.*3 columns"),
        ("from,to,\na,b,\nb,c,2\n", "Line 3.*2 columns"),
        ("1 2 5\n1  5\n2 3 1\n", "Line 2.*3 columns"),
        ('from,to\na,"b\nb,c\n', "Line 2: a quoted value"),
        ('from,to\n"a,b\nb,c\n"c,d\n', "Line 2: a quoted value"),
        ('from,to,weight\n"a\n# b",b,1\n\n# note\nb,c,\n', "Line 6: the weight is missing"),
        ("from,to\r\n\r\na,b\r\n\r\n,c\r\n", "Line 5: the source is missing"),
        ("from,to\na,b\nfrom,to\nb,c\n", "Line 3: the header is repeated"),
        ("a,b,1\nb,c,inf\n", "Line 2: the weight inf"),
        ("a;b;2,5\nb;c;1.5\n", "Line 2: the weight '1.5'"),
        ("a,b,2\nb,c,1\na,b,-3\n", "Line 3: the weight is -3, and the pair's total is -1"),
        (",a,b,c\na,0,1,0\nb,1,0,-2\nc,0,1,0\n", "Line 3, column 'c': the weight is -2"),
        ("Target,Type,Weight\na,Directed,1\n", r"unclear.*\['Target', 'Type', 'Weight'\]"),
        (",x,y\nu,1,\nv,,2\nGrand Total,1,2\n", "last row, 'Grand Total', contains totals"),
        (",x,y,All\nu,1,,1\nv,,2,2\n", "last column, 'All', contains totals"),
        ("a b {}\nNew York b {}\n", "Line 2"),
    ],
)
def test_malformed_text_reports_line_number_and_cause(read_text, text, message):
    with pytest.raises(ValueError, match=message):
        read_text(text)


@pytest.mark.parametrize("options", [{}, {"source": "a", "target": "b"}])
def test_error_abbreviates_long_column_list(read_text, options):
    header = ",".join(f"feature{index}" for index in range(500))
    with pytest.raises(ValueError, match="feature0") as exc_info:
        read_text(header + "\n" + ",".join(["1"] * 500) + "\n", **options)
    assert "feature50" not in str(exc_info.value)


@pytest.mark.parametrize(("name", "value"), [("decimal", ";"), ("header", 0), ("format", "dot")])
def test_invalid_option_reports_name_and_value(read_text, name, value):
    with pytest.raises(ValueError, match=f"{name} must be .*, got {value!r}"):
        read_text("from,to\na,b\n", **{name: value})


def test_skipped_rows_are_counted_and_add_no_nodes(read_text):
    with pytest.warns(UserWarning, match="Skipped 2 of 4 rows. Line 3: the target"):
        graph = read_text("from,to\n10,2\n7,\n8\n2,3\n", skip_missing=True)
    assert graph.row_ids.tolist() == ["2", "3", "10"]


def test_integer_ids_are_converted_to_int64(read_text):
    graph = read_text("10,2\n2,-3\n", integer_ids=True)
    assert get_edge_weights(graph) == {(10, 2): 1, (2, -3): 1}
    assert graph.row_ids.dtype == "int64"


def test_integer_ids_are_converted_per_axis(read_text):
    graph = read_text("user,item\n1,007\n", integer_ids=True, bipartite=True)
    assert get_edge_weights(graph) == {(1, "007"): 1}


def test_integer_ids_with_leading_zeros_are_rejected(read_text):
    with pytest.raises(ValueError, match=r"integer_ids requires .* got '007'"):
        read_text("7,007\n", integer_ids=True)


def test_first_row_is_edge_if_its_id_recurs_late_in_file(read_text):
    text = "Ana,Bo\n" + "Cy,Di\n" * 500 + "Cy,Bo\n"
    assert get_edge_weights(read_text(text)) == {
        ("Ana", "Bo"): 1,
        ("Cy", "Di"): 500,
        ("Cy", "Bo"): 1,
    }


def test_wide_pivot_table_may_have_edge_list_words_as_ids(read_text):
    words = ["from", "to", "value", *"cdefghijkl"]
    rows = [["document", *words], ["x", "3", *"0" * 12], ["y", *"0" * 12, "4"]]
    graph = read_text("".join(",".join(row) + "\n" for row in rows), bipartite=True)
    assert get_edge_weights(graph) == {("x", "from"): 3, ("y", "l"): 4}


def test_dashes_below_header_are_skipped(read_text):
    graph = read_text("source,target\n------,-\na,b\nb,c\n")
    assert get_edge_weights(graph) == {("a", "b"): 1, ("b", "c"): 1}


@pytest.mark.parametrize("ids", [("é", "e\u0301"), ("a b", "a\xa0b"), ("3", "3.0"), ("B", "Ｂ")])
def test_confusable_ids_are_distinct_nodes_and_warn(read_text, ids):
    with pytest.warns(UserWarning, match="equal after normalization"):
        graph = read_text("from,to\n{},{}\n".format(*ids))
    assert get_edge_weights(graph) == {ids: 1}


# A trailing comment has a different column count, which selects the serial parser.
@pytest.fixture(scope="module", params=["", "# comment\n"], ids=["regular", "ragged"])
def large_edge_list(request):
    """The edges and the text of a file that is larger than one 4 MiB parser block."""
    edges = [(str(index % 997), f"item number {index % 1009:020}") for index in range(120_000)]
    rows = "".join(f"{user},{item}\n" for user, item in edges)
    return edges, "user,item\n" + rows + request.param


def test_large_file_is_read_completely(read_text, large_edge_list):
    edges, text = large_edge_list
    graph = read_text(text, bipartite=True)
    assert get_edge_weights(graph) == Counter(edges)
    assert graph.row_ids.tolist() == [str(index) for index in range(997)]
    assert graph.edge_columns == ("user", "item", None)


def test_error_in_large_file_reports_line_number(read_text, large_edge_list):
    _, text = large_edge_list
    line_number = text.count("\n") + 1
    with pytest.raises(ValueError, match=f"Line {line_number}: the target"):
        read_text(text + "5,\n")


@pytest.fixture(params=["csv.gz", "csv.BZ2", "csv.xz", "csv.zst", "csv.lz4", "zip"])
def compressed_path(request, tmp_path):
    """A compressed file that contains `TWO_EDGES`."""
    data = b"a,b,2.5\nb,c,1\n"
    path = tmp_path / f"edges.{request.param}"
    modules = {".gz": gzip, ".BZ2": bz2, ".xz": lzma}
    if path.suffix in modules:
        path.write_bytes(modules[path.suffix].compress(data))
    elif path.suffix == ".zip":
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("directory/edges.csv", data)
    else:
        with pa.output_stream(path) as stream:
            stream.write(data)
    return path


def test_compressed_file_is_decompressed(compressed_path):
    assert get_edge_weights(read_edges(compressed_path, directed=True)) == TWO_EDGES


def test_truncated_compressed_file_raises_value_error(compressed_path):
    compressed_path.write_bytes(compressed_path.read_bytes()[:-6])
    with pytest.raises(ValueError, match="Cannot read"):
        read_edges(compressed_path)


def test_missing_file_raises_file_not_found_error(tmp_path):
    with pytest.raises(FileNotFoundError):
        read_edges(tmp_path / "missing.csv")


SPECIAL_TEXT = st.text('#% ,;|:"\t\r\n019.-=é\xa0\u2028\ufeff', min_size=1, max_size=5)
UNICODE_TEXT = st.text(st.characters(codec="utf-8", min_codepoint=1), min_size=1, max_size=8)
IDS = (SPECIAL_TEXT | UNICODE_TEXT | st.integers(0).map(str)).filter(
    lambda node: node == node.strip(" \t\xa0")
)


@pytest.mark.filterwarnings("ignore:.*equal after normalization")  # Random ids can be confusable.
@settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=300,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(
    edges=st.dictionaries(st.tuples(IDS, IDS), st.floats(1e-300, 1e300), min_size=1, max_size=8),
    delimiter=st.sampled_from(",;|\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    bipartite=st.booleans(),
)
def test_ids_and_weights_round_trip(tmp_path, edges, delimiter, quoting, encoding, bipartite):
    path = tmp_path / "edges.csv"
    with path.open("w", encoding=encoding, newline="") as stream:
        writer = csv.writer(stream, delimiter=delimiter, quoting=quoting)
        writer.writerow(["source", "target", "weight"])
        writer.writerows([*edge, weight] for edge, weight in edges.items())
    options = {"bipartite": bipartite, "directed": True}
    try:
        graph = read_edges(path, **options)
    except ValueError as error:
        if not ("comments=" in str(error) or "decimal=" in str(error)):
            raise
        graph = read_edges(path, comments=False, decimal=".", **options)
    assert get_edge_weights(graph) == edges
