"""The output files of a command: validated before training, and written atomically after it."""

from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import ArrayLike

from skembed._bine import BiNE
from skembed._cli.formats import FORMATS, Table, TableFormat
from skembed._cli.gexf import make_gexf_writer
from skembed._cli.plots import make_plot_writer
from skembed._cli.report import make_report_writer, read_by_table
from skembed._cli.tables import (
    build_community_table,
    build_summary_table,
    build_vector_table,
    convert_frame,
)
from skembed._come import ComE
from skembed._graph.graph import Graph
from skembed._io.atomic import Writer, check_writable, write_atomically
from skembed._io.models import make_model_writer
from skembed._io.models.ids import encode_ids
from skembed._utils.termination import unwind_on_termination

MODEL_FILENAME = "model.skembed"
_N_COMMUNITY_COLUMNS = 5  # id, community, probability, second_community, second_probability
_N_RECOMMENDATION_COLUMNS = 4  # id, rank, column, score


def create_output_directory(output_directory: Path) -> None:
    """Create `output_directory` and its parents, unless it exists."""
    if output_directory.exists() and not output_directory.is_dir():
        raise ValueError(f"--output must be a directory, but {output_directory} is a file.")
    output_directory.mkdir(parents=True, exist_ok=True)


class OutputPlan:
    """The files that a command will write.

    Each `add_*` method validates its file immediately, and defers computing the content to
    `write_files`. The model that it receives may therefore still be unfitted.
    """

    def __init__(self, args: Namespace, filename_prefix: str = "") -> None:
        self._args = args
        self._filename_prefix = filename_prefix
        self._writers: dict[Path, Writer] = {}
        self._by_table: Any = None  # Set by `add_figures`.

        vector_format_class, table_format_class = FORMATS[args.output_format or "csv"]
        self._vector_format = vector_format_class(args.n_jobs)
        if table_format_class is vector_format_class:
            self._table_format = self._vector_format
        else:
            self._table_format = table_format_class(args.n_jobs)

    def check_ids(self, *id_arrays: np.ndarray) -> None:
        """Raise `ValueError` if an output format cannot represent one of the ids."""
        for table_format in {self._vector_format, self._table_format}:
            for ids in id_arrays:
                table_format.check_ids(ids)

    def add_vectors(
        self, name: str, ids: np.ndarray, n_dimensions: int, get_vectors: Callable[[], ArrayLike]
    ) -> None:
        """Register a vector table. `get_vectors` returns shape (len(ids), n_dimensions)."""
        self._add_table(
            name,
            self._vector_format,
            (len(ids), n_dimensions + 1),
            lambda: build_vector_table(ids, get_vectors()),
        )

    def add_communities(
        self, model: ComE, graph: Graph, node_indices: np.ndarray, hops: int = 1
    ) -> None:
        """Register the community assignments of the nodes `node_indices` of `graph`."""
        args = self._args
        n_communities = getattr(model, "n_communities_", model.n_communities)
        n_columns = _N_COMMUNITY_COLUMNS
        if args.all_probabilities and args.level is None and n_communities != "auto":
            n_columns += int(n_communities)
        self.add_table(
            "communities",
            lambda: build_community_table(
                model,
                graph,
                node_indices,
                level=args.level,
                hops=hops,
                all_probabilities=args.all_probabilities,
            ),
            (len(node_indices), n_columns),
        )

    def add_community_summary(self, model: ComE) -> None:
        """Register the table with one row per community."""
        self.add_table(
            "community-summary",
            lambda: build_summary_table(model, self._args.level, self._by_table),
        )

    def add_table(
        self, name: str, build_table: Callable[[], Table], expected_shape: tuple[int, int] = (0, 0)
    ) -> None:
        """Register a table other than vectors. `expected_shape` is a lower bound of its shape."""
        self._add_table(name, self._table_format, expected_shape, build_table)

    def add_recommendations(self, model: BiNE, graph: Graph | None = None, **query: Any) -> None:
        """Register `model.recommendations(**query)`.

        `graph`, if given, has the query rows and the model's columns. It determines the row count.
        """
        top_k, keep_known = self._args.top, self._args.keep_known
        n_recommendations = 0
        if graph is not None:
            n_candidates = np.full(graph.shape[0], graph.shape[1])
            for excluded in (None if keep_known else graph.matrix, graph.dislikes):
                if excluded is not None:
                    n_candidates -= np.diff(excluded.indptr)
            n_recommendations = int(np.minimum(n_candidates, min(top_k, graph.shape[1])).sum())

        def build_table() -> Table:
            n = min(top_k, model.n_features_in_)
            return convert_frame(model.recommendations(n=n, keep_known=keep_known, **query))

        shape = (n_recommendations, _N_RECOMMENDATION_COLUMNS)
        self.add_table("recommendations", build_table, shape)

    def add_model(self, model: ComE | BiNE, graph: Graph, filename: str = MODEL_FILENAME) -> None:
        """Register the model file. Call this last, so that the file is also replaced last."""
        for ids in (graph.row_ids, graph.column_ids):
            if ids.dtype == object:
                encode_ids(ids)  # Raises if the model file cannot store the ids.
        self._add_file(filename, lambda stream: make_model_writer(model)(stream))

    def add_figures(self, model: ComE | BiNE, graph: Graph) -> None:
        """Register the GEXF file, the plot and the report, if they are requested."""
        if self._args.by is not None and isinstance(model, BiNE) and not self._args.report:
            raise ValueError("For BiNE, --by applies only to the report. Omit --no-report.")
        self._by_table = read_by_table(self._args, graph)
        if self._args.output_format == "gexf" and isinstance(model, ComE):
            self._add_file("graph.gexf", make_gexf_writer(model, graph, lambda: self._args.level))
        if self._args.plot:
            self._add_file("plot.png", make_plot_writer(model, graph, self._args.show_ids))
        if self._args.report:
            self._add_file(
                "report.html", make_report_writer(model, graph, self._by_table, self._args)
            )

    def prepare_directory(self, *input_paths: Path | None) -> None:
        """Create the output directory, and check that each file is writable and not an input.

        Entries of `input_paths` that are None are ignored.
        """
        create_output_directory(self._args.output_directory)
        input_paths += (getattr(self._args, "by", None),)
        supplied_paths = [path for path in input_paths if path is not None]
        for path in self._writers:
            if path.exists() and any(map(path.samefile, supplied_paths)):
                raise ValueError(
                    f"Writing {path} would overwrite an input file. Pass a different directory "
                    "to --output."
                )
            check_writable(path)

    def write_files(self) -> None:
        """Compute and write all registered files. If one fails, no existing file is replaced."""
        # openpyxl removes its own temporary files in an `atexit` function.
        with unwind_on_termination(resend_signal=False):
            write_atomically(self._writers)
        filenames = ", ".join(path.name for path in self._writers)
        print(f"Wrote {filenames} in {self._args.output_directory}")

    def _add_file(self, filename: str, writer: Writer) -> None:
        self._writers[self._args.output_directory / f"{self._filename_prefix}{filename}"] = writer

    def _add_table(
        self,
        name: str,
        table_format: TableFormat,
        expected_shape: tuple[int, int],
        build_table: Callable[[], Table],
    ) -> None:
        """Check `expected_shape` against the limits of `table_format`, and register the table."""
        n_rows, n_columns = expected_shape
        table_format.check_size(self._filename_prefix + name, n_rows, n_columns)

        def write_table(stream: BinaryIO) -> None:
            table = build_table()
            # The shape of some tables is known only after training.
            n_table_rows = max(map(len, table.values()))
            table_format.check_size(self._filename_prefix + name, n_table_rows, len(table))
            table_format.write_table(table, stream)

        self._add_file(name + table_format.suffix, write_table)
