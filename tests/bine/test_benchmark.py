"""The parts of the event benchmark that measure updates and speed."""

from argparse import Namespace

import numpy as np
import pytest

from tests.bine.samples import make_events

events_benchmark = pytest.importorskip("benchmarks.events")


@pytest.mark.parametrize("part", ["update", "time"])
def test_part_prints_three_positive_figures(part, tmp_path, capsys):
    directory = tmp_path / "events" / "cycle"
    directory.mkdir(parents=True)
    np.savez(directory / "events.npz", **make_events(n_users=150))
    events_benchmark.PARTS[part](Namespace(data=tmp_path, only=None, seeds=1, device="cpu"))
    name, *figures = capsys.readouterr().out.splitlines()[-1].strip("| ").split(" | ")
    assert name == "cycle"
    assert [float(figure.replace(",", "")) > 0 for figure in figures] == [True] * 3
