"""What gives `Fit` and `CrossValidation` their plots and their report."""

from __future__ import annotations

from pathlib import Path
from typing import Any, ClassVar

from elpgv_dist.errors import InputError
from elpgv_dist.files import atomic
from elpgv_dist.report import plots
from elpgv_dist.report.genome import lay_out
from elpgv_dist.report.run import Run
from elpgv_dist.report.svg import Plot

REPORT = "report.html"


class Shown:
    """The plots of the report. A notebook displays each, and its `save` writes an SVG file.

    `trait` is needed only if the run has several.
    """

    TABLES: ClassVar[tuple[str, ...]]
    summary: dict[str, Any]

    def plot_accuracy(self, trait: str | None = None) -> Plot:
        """Each method's correlation with held-out phenotypes, and that of each split."""
        return plots.accuracy(self._run().trait(trait))

    def plot_weights(self, trait: str | None = None) -> Plot:
        """Each method's weight in the ensemble, and that of each split."""
        return plots.weights(self._run().trait(trait))

    def plot_predictions(self, trait: str | None = None) -> Plot:
        """Observed against predicted, out of fold; for a binary trait, by groups."""
        return plots.predictions(self._run().trait(trait))

    def plot_effects(self, trait: str | None = None) -> Plot:
        """A fit's marker effects on the breeding value, along the genome."""
        run = self._run()
        if run.model is None:
            raise InputError("a cross-validation keeps no marker effects; plot those of a fit")
        return plots.effects(run.trait(trait), lay_out(run.model.variants))

    def _write_report(self, folder: Path) -> None:
        from elpgv_dist.report.page import render

        page = render(self._run())
        with atomic(folder / REPORT) as draft:
            draft.write_text(page, encoding="utf-8")

    def _run(self) -> Run:
        return Run(self.summary, {name: getattr(self, name) for name in self.TABLES}, getattr(self, "model", None))
