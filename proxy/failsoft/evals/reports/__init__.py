"""An evaluation for a person at a terminal, for a program, for CI and for a browser."""

from failsoft.evals.reports.data import as_json
from failsoft.evals.reports.junit import as_junit
from failsoft.evals.reports.page import as_html
from failsoft.evals.reports.terminal import progress_bar, show

__all__ = ["as_html", "as_json", "as_junit", "progress_bar", "show"]
