"""Fixtures that run the command-line interface in this process."""

import shlex

import pytest

from skembed import BiNE, ComE
from skembed._cli import main


class FitCalled(BaseException):
    """Aborts a command at `fit`. It is not an `Exception`, so `main` does not catch it."""


@pytest.fixture(autouse=True)
def _use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run_command(capsys):
    """Return a function that runs a command, asserts its success, and returns standard output."""

    def run(command):
        exit_status = main(shlex.split(command))
        stdout, stderr = capsys.readouterr()
        assert (exit_status, stderr) == (0, "")
        return stdout

    return run


@pytest.fixture
def capture_fit_arguments(monkeypatch):
    """Return a function that runs a command until `fit`, and returns the estimator and graph."""

    def abort_fit(estimator, graph):
        raise FitCalled(estimator, graph)

    def run(command):
        for estimator_class in (ComE, BiNE):
            monkeypatch.setattr(estimator_class, "fit", abort_fit)
        with pytest.raises(FitCalled) as exception_info:
            main(shlex.split(command))
        return exception_info.value.args

    return run
