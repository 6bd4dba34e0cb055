"""The page: one file that loads nothing and runs no script."""

from __future__ import annotations

from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from elpgv_dist.report import charts, plots, tables, verdict
from elpgv_dist.report.views import RunView
from elpgv_dist.results.analyses import Analysis

# Further traits have a row in the overview, which bounds the page's size and the time to write it.
MOST_TRAITS = 8

_TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).parent),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters["commas"] = "{:,}".format


def render(analysis: Analysis) -> str:
    """The HTML of a run's report."""
    run = RunView(analysis)
    return _TEMPLATES.get_template("page.html").render(
        run=run,
        record=run.record,
        shown=run.traits[:MOST_TRAITS],
        charts=charts,
        plots=plots,
        tables=tables,
        verdict=verdict,
    )
