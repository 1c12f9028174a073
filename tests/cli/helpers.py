"""Writers of input files, and readers of output files that do not use skembed."""

import csv
from pathlib import Path

import networkx as nx
import numpy as np
import openpyxl
import pandas as pd

KARATE_CLUB = nx.karate_club_graph()
FAST_FLAGS = "-o out --n-components 4 --no-plot --no-report"


def write_csv(rows, header=("source", "target", "weight"), path="edges.csv"):
    with open(path, "w", newline="", encoding="utf-8") as stream:
        csv.writer(stream).writerows([header, *rows])


def read_table(path):
    """Return an output table of any format as a DataFrame."""
    if path.endswith(".parquet"):
        return pd.read_parquet(path)
    if path.endswith(".xlsx"):
        header, *rows = openpyxl.load_workbook(path).active.rows
        assert {row[0].data_type for row in rows} == {"s"}, "Ids must be text cells."
        values = [[cell.value for cell in row] for row in rows]
        return pd.DataFrame(values, columns=[cell.value for cell in header])
    if path.endswith(".txt"):
        header, *rows = (line.split(" ") for line in Path(path).read_text("utf-8").splitlines())
        assert header == [str(len(rows)), str(len(rows[0]) - 1)], "Invalid word2vec header."
        return pd.DataFrame(rows).rename(columns={0: "id"})
    return pd.read_csv(path, dtype={"id": str}, keep_default_na=False, na_values=[""])


def read_vectors(path):
    return read_table(path).iloc[:, 1:].to_numpy(np.float32)


def read_output_files():
    return {path.name: path.read_bytes() for path in Path("out").iterdir()}
