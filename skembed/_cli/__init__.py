"""The `skembed` command-line interface."""

import io
import sys
import warnings
from collections.abc import Sequence

from skembed._cli.messages import format_error, print_message, show_warning
from skembed._cli.parser import build_parser

EXIT_SUCCESS = 0
EXIT_FAILURE = 1
EXIT_INTERRUPTED = 130  # 128 + SIGINT, by shell convention.


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command in `argv` (default: `sys.argv[1:]`) and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
    try:
        args = build_parser().parse_args(argv)
        with warnings.catch_warnings():
            warnings.showwarning = show_warning
            # Deferred import: --help and usage errors must not load NumPy, scikit-learn or numba.
            if getattr(args, "scheduler", None) is not None or getattr(args, "workers", None):
                from skembed._cli.cluster import run_on_cluster

                run_on_cluster(args)
            else:
                from skembed._cli.commands import COMMANDS

                COMMANDS[args.command](args)
    except KeyboardInterrupt:
        print_message("interrupted")
        return EXIT_INTERRUPTED
    except Exception as error:
        print_message(f"error: {format_error(error)}")
        return EXIT_FAILURE
    return EXIT_SUCCESS
