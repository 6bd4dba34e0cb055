"""The page: one file that loads nothing and runs no script."""

from __future__ import annotations

from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from elpgv_dist.report import charts, plots, tables, verdict
from elpgv_dist.report.genome import lay_out
from elpgv_dist.report.run import Run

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


def render(run: Run) -> str:
    """The HTML of a run's report."""
    return _TEMPLATES.get_template("page.html").render(
        run=run,
        summary=run.summary,
        shown=run.traits[:MOST_TRAITS],
        genome=run.model and lay_out(run.model.variants),
        charts=charts,
        plots=plots,
        tables=tables,
        verdict=verdict,
    )
