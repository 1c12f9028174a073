"""The commands `come` and `bine` on a Dask cluster, whose workers read and write Parquet."""

import errno
import os
import shutil
import sys
import tempfile
import warnings
from argparse import Namespace
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from skembed._bine import BiNE
from skembed._cli.commands import clip_level
from skembed._cli.inputs import format_column_roles
from skembed._cli.messages import format_count
from skembed._cli.models import print_selected_parameters, set_parameters
from skembed._cli.options import READER_OPTIONS, get_flag_name, get_supplied_options
from skembed._cli.outputs import MODEL_FILENAME, create_output_directory
from skembed._come import ComE
from skembed._io.atomic import check_writable
from skembed._io.models import save
from skembed._utils.resources import count_threads
from skembed._utils.termination import unwind_on_termination
from skembed.dask import DaskBiNE, DaskComE
from skembed.dask._local_cluster import start_local_client

# Deferred imports: if Dask is missing, the error of skembed.dask names the extra to install.
if TYPE_CHECKING:
    from dask.dataframe import DataFrame
    from distributed import Client

_EDGE_OPTIONS = {"source", "target", "weight", "time", "duplicates", "skip_missing"}
_LOCAL_OPTIONS = ("attributes", "column_attributes", "by", "show_ids", "all_probabilities")
_TABLE_NAMES = {
    "come": ("vectors", "communities", "hierarchy"),
    "bine": ("row-vectors", "column-vectors", "recommendations"),
}


def run_on_cluster(args: Namespace) -> None:
    """Fit the estimator of `args.command` on a cluster, and write the results."""
    _check_options(args)
    is_come = args.command == "come"
    local_model = ComE() if is_come else BiNE()
    set_parameters(local_model, args)
    parameters = local_model.get_params() | {"n_jobs": -1, "verbose": int(sys.stderr.isatty())}
    edge_options = get_supplied_options(args, _EDGE_OPTIONS)
    if is_come and args.bipartite is not None:
        edge_options["bipartite"] = args.bipartite
    paths = [args.output_directory / f"{name}.parquet" for name in _TABLE_NAMES[args.command]]
    _check_paths(args, paths)

    with unwind_on_termination(resend_signal=False), _open_client(args) as client:
        print(f"Fitting on {format_count(len(client.nthreads()), 'worker')}")
        model = (DaskComE if is_come else DaskBiNE)(client=client, **parameters)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "ComE embeds a static graph")
            model.fit(args.file.resolve(), **edge_options)
        _print_graph_summary(args, model)
        tables = _make_come_tables(args, model) if is_come else _make_bine_tables(args, model)
        _write_tables(client, dict(zip(paths, tables, strict=True)))
        if args.save_model:
            paths.append(args.output_directory / MODEL_FILENAME)
            save(model.to_local().set_params(verbose=0), paths[-1])
    print(f"Wrote {', '.join(path.name for path in paths)} in {args.output_directory}")


def _check_options(args: Namespace) -> None:
    """Raise a ValueError that names the first option that a cluster does not support."""
    names = [name for name in _LOCAL_OPTIONS if getattr(args, name, None)]
    names += get_supplied_options(args, READER_OPTIONS.keys() - _EDGE_OPTIONS - {"format"})
    flags = [get_flag_name(name) for name in names]
    if getattr(args, "format", "parquet") != "parquet":
        flags.append(f"--input-format {args.format}")
    if args.output_format not in (None, "parquet"):
        flags.append(f"--format {args.output_format}")
    if args.device != "cpu":
        flags.append(f"--device {args.device}")
    if flags:
        raise ValueError(
            f"{flags[0]} is not supported on a cluster. Omit it, or omit --scheduler and --workers."
        )
    if args.scheduler is not None and args.n_jobs != -1:
        raise ValueError("With --scheduler, each worker uses its own threads. Omit --n-jobs.")


def _check_paths(args: Namespace, table_paths: list[Path]) -> None:
    """Check that the input is Parquet, and that the results replace only earlier results."""
    input_path = args.file.resolve()
    if not input_path.exists():
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(args.file))
    if input_path.is_file():
        with input_path.open("rb") as stream:
            if stream.read(4) != b"PAR1":
                raise ValueError(
                    f"On a cluster, FILE must be a Parquet file or directory, got {args.file}."
                )
    remedy = "Pass a different directory to --output."
    for path in table_paths:
        if input_path.is_relative_to(path.resolve()) or path.resolve().is_relative_to(input_path):
            raise ValueError(f"Writing {path} would modify the input. {remedy}")
        if path.is_dir() and not all(file.match("part.*.parquet") for file in path.iterdir()):
            raise ValueError(f"Writing {path} would delete files that are not results. {remedy}")
    create_output_directory(args.output_directory)
    check_writable(args.output_directory / MODEL_FILENAME)


def _open_client(args: Namespace) -> "AbstractContextManager[Client]":
    from distributed import Client

    if args.scheduler is not None:
        return Client(args.scheduler, set_as_default=False)
    n_threads = max(count_threads(args.n_jobs) // args.workers, 1)
    # Dask's default, an equal part of the machine's memory, would pause the coordinator's worker.
    return start_local_client(args.workers, n_threads, memory_limit=None)


def _print_graph_summary(args: Namespace, model: Any) -> None:
    summary = model._fit.summary
    nouns = ("node",) if args.command == "come" else ("row", "column")
    counts = ", ".join(map(format_count, summary.shape, nouns))
    roles = format_column_roles(*summary.table_layout)
    print(f"Read {args.file}: {counts} ({roles})")
    excluded_parameters = {"n_communities", "directed", "attribute_weight", "half_life"}
    print_selected_parameters(model, excluded_parameters)


def _make_come_tables(args: Namespace, model: Any) -> "list[DataFrame]":
    """Return the tables of `_TABLE_NAMES["come"]`, and print the number of communities."""
    n_levels = model._fit.summary.n_levels
    clip_level(args, n_levels)
    print(
        f"Found {format_count(model.n_communities_, 'community', 'communities')} at --level "
        f"{model.default_level_}, in a hierarchy of {format_count(n_levels, 'level')}"
    )
    communities = model.communities(level=args.level)
    levels = {f"level_{i}": model.communities(level=i)["community"] for i in range(n_levels)}
    hierarchy = communities.assign(**levels)[list(levels)]
    return [_make_vector_table(model.vectors()), communities.reset_index(), hierarchy.reset_index()]


def _make_bine_tables(args: Namespace, model: Any) -> "list[DataFrame]":
    """Return the tables of `_TABLE_NAMES["bine"]`."""
    return [
        _make_vector_table(model.vectors()),
        _make_vector_table(model.column_vectors()),
        model.recommendations(n=args.top, keep_known=args.keep_known),
    ]


def _make_vector_table(vectors: "DataFrame") -> "DataFrame":
    """Return the columns id, x0, x1, ..., as `build_vector_table` does."""
    names = {name: f"x{index}" for index, name in enumerate(vectors.columns)}
    return vectors.rename(columns=names).reset_index()


def _write_tables(client: "Client", tables: "dict[Path, DataFrame]") -> None:
    """Write each table as a Parquet directory. If one fails, no existing result is replaced."""
    output_directory = next(iter(tables)).parent.resolve()
    with tempfile.TemporaryDirectory(
        prefix=".skembed-", dir=output_directory, ignore_cleanup_errors=True
    ) as temporary_directory:
        # The workers may run as other users, whom the default mode 700 would exclude.
        shutil.copymode(output_directory, temporary_directory)
        for path, table in tables.items():
            if sys.stderr.isatty():
                print(f"Writing {path.name}", file=sys.stderr)
            n_digits = len(str(table.npartitions - 1))
            table.to_parquet(
                Path(temporary_directory, path.name),
                write_index=False,
                name_function=lambda index, n=n_digits: f"part.{index:0{n}}.parquet",
                compute_kwargs={"scheduler": client},
            )
        for path in tables:
            if os.path.lexists(path):
                path.rename(Path(temporary_directory, f"previous-{path.name}"))
            Path(temporary_directory, path.name).rename(path)
