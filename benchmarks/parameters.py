"""Measure how ComE's parameters change classification accuracy and the AMI of its communities.

Each cell is the mean change from the defaults over the graphs, in percentage points, followed by
the lowest and the highest change on one graph. The row "Other seeds" shows the sampling noise.
"""

import argparse
from collections.abc import Iterable
from typing import Any

import numpy as np

from benchmarks._common import (
    LabeledGraph,
    compute_ami,
    compute_few_shot_accuracy,
    compute_micro_f1,
    load_labeled_graphs,
    make_parser,
    print_header,
    print_row,
)
from skembed import ComE

VALUES_BY_PARAMETER = {"beta": [0, 8], "n_components": [32, 256], "alpha": [1, 16]}


def make_settings(n_classes: int) -> dict[str, dict[str, Any]]:
    """Return the non-default parameters of each row of the table, by its name."""
    settings: dict[str, dict[str, Any]] = {
        "`n_communities`: the number of classes": {"n_communities": n_classes},
        "`n_communities`: 4 times that": {"n_communities": 4 * n_classes},
    }
    for name, values in VALUES_BY_PARAMETER.items():
        settings |= {f"`{name}={value}`": {name: value} for value in values}
    return settings


def evaluate_setting(
    graph: LabeledGraph, seeds: Iterable[int], options: argparse.Namespace, **parameters: Any
) -> np.ndarray:
    """Return the accuracy, the few-shot accuracy and the AMI in percent, averaged over `seeds`."""
    scores = []
    for seed in seeds:
        model = ComE(device=options.device, n_jobs=options.n_jobs, random_state=seed, **parameters)
        model.fit(graph.adjacency)
        scores.append(
            [
                compute_micro_f1(model.embedding_, graph.classes),
                compute_few_shot_accuracy(model.embedding_, graph.classes),
                compute_ami(model.labels_, graph.classes),
            ]
        )
    return 100 * np.mean(scores, axis=0)


def format_changes(changes: np.ndarray) -> str:
    """Format the mean and the range of `changes`, which has shape (n_graphs,)."""
    return f"{changes.mean():+z.1f} ({changes.min():+z.1f} to {changes.max():+z.1f})"


def main() -> None:
    parser = make_parser(__doc__, "graphs")
    parser.add_argument("--n-jobs", type=int, default=-1, help="number of threads per fit")
    options = parser.parse_args()
    seeds, other_seeds = range(options.seeds), range(options.seeds, 2 * options.seeds)
    default_scores = []
    changes_by_setting: dict[str, list[np.ndarray]] = {}
    for graph in load_labeled_graphs(options):
        if graph.classes.ndim > 1:
            continue
        default_scores.append(evaluate_setting(graph, seeds, options))
        scores_by_setting = {"Other seeds": evaluate_setting(graph, other_seeds, options)}
        for name, parameters in make_settings(graph.n_classes).items():
            scores_by_setting[name] = evaluate_setting(graph, seeds, options, **parameters)
        for name, scores in scores_by_setting.items():
            changes_by_setting.setdefault(name, []).append(scores - default_scores[-1])
    if not default_scores:
        parser.error(f"expected a single-label graph in {options.data / 'graphs'}, found none")

    print_header("Setting", "Accuracy", "Few-shot accuracy", "AMI")
    print_row(["Defaults", *(f"{score:.1f}" for score in np.mean(default_scores, axis=0))])
    for name, changes in changes_by_setting.items():
        print_row([name, *map(format_changes, np.transpose(changes))])


if __name__ == "__main__":
    main()
