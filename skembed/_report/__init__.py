"""A self-contained HTML report of a fitted model."""

from skembed._report.page import render_report, write_report

__all__ = ["render_report", "write_report"]
