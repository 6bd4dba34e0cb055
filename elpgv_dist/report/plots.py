"""The plots of a run, for the page and for Python alike. Each raises InputError if the run has nothing to draw."""

from __future__ import annotations

import numpy as np
import pandas as pd

from elpgv_dist.arrays import Values
from elpgv_dist.errors import InputError
from elpgv_dist.report import charts
from elpgv_dist.report.charts import Row
from elpgv_dist.report.svg import Plot
from elpgv_dist.report.views import SMALLEST_GROUP, RunView, TraitView

_NO_PARTS = np.empty(0)
_GROUPS = 10
_CORRELATION = "Correlation with phenotypes (r)"


def accuracy(trait: TraitView) -> Plot:
    """Each method's held-out correlation, with that of each split."""
    _check_held_out(trait)
    splits = {} if trait.run.is_fit else _by_method(trait.held_out("metrics"), "r")
    rows = [
        Row(method, score.r, splits.get(method, _NO_PARTS), method == trait.lead)
        for method, score in trait.scores.items()
    ]
    rows.sort(key=lambda row: -row.value)
    return charts.dot_rows(rows, _CORRELATION).plot(f"{trait.name}: accuracy by method")


def accuracy_over_traits(run: RunView) -> Plot:
    """Each method's held-out correlation averaged over the traits, with that of each trait."""
    shared = [name for name in run.traits[0].scores if all(name in trait.scores for trait in run.traits)]
    table = {name: np.array([trait.scores[name].r for trait in run.traits]) for name in shared}
    rows = [Row(method, values.mean(), values, method == run.lead) for method, values in table.items()]
    rows.sort(key=lambda row: -row.value)
    return charts.dot_rows(rows, _CORRELATION).plot("Accuracy by method, over the traits")


def weights(trait: TraitView) -> Plot:
    """Each method's weight in the ensemble, with that of each split."""
    splits = {} if trait.run.is_fit else _by_method(trait.run.rows("weights", trait.name), "weight")
    rows = [Row(name, 100 * mean, 100 * splits.get(name, _NO_PARTS)) for name, mean in trait.result.weights.items()]
    rows.sort(key=lambda row: -row.value)
    return charts.bar_rows(rows, "Weight in the ensemble (%)").plot(f"{trait.name}: weights")


def predictions(trait: TraitView) -> Plot:
    """Observed against predicted, out of fold."""
    _check_held_out(trait)
    points = trait.held_out()[[trait.outcome, trait.observed]].to_numpy(np.float64)
    means = _group_means(points, min(_GROUPS, trait.tested // SMALLEST_GROUP))
    return trait.scatter(points, means).plot(f"{trait.name}: observed against predicted")


def effects(trait: TraitView, width: int = charts.WIDE) -> Plot:
    """Each marker's effect on the breeding value, along the genome."""
    genome = trait.run.genome
    if trait.effects is None:
        raise InputError("no method of this fit is additive, so it has no marker effects; add gblup to the methods")
    labels = (genome.label, "Effect of the counted allele")
    canvas = charts.spikes(genome.places, trait.effects, genome.chromosomes, genome.names, labels, width)
    return canvas.plot(f"{trait.name}: marker effects")


def structure(trait: TraitView) -> Plot:
    """The samples on the two leading principal components, with a fit's first candidates in bold."""
    points, first = trait.run.samples[["PC1", "PC2"]].to_numpy(np.float64), np.empty(0, np.int64)
    if trait.run.is_fit:
        first = np.concatenate([chosen for _, chosen, _ in trait.candidates])
    canvas = charts.scatter(points, points[first], ("PC1", "PC2"), diagonal=False)
    return canvas.plot("The samples' leading principal components")


def residuals(trait: TraitView) -> Plot:
    """The spread of the residuals in each trial."""
    assert trait.result.residuals is not None
    canvas = charts.boxes(trait.result.residuals["levels"], (trait.result.residuals["term"], "Residual"))
    return canvas.plot(f"{trait.name}: residuals by {trait.result.residuals['term']}")


def _check_held_out(trait: TraitView) -> None:
    if not trait.scores:
        raise InputError("this fit held no samples out, so it has no accuracy to plot; use cross_validate")


def _by_method(table: pd.DataFrame, column: str) -> dict[str, Values]:
    """Each method's values over the splits, if there are several."""
    values = table[column].to_numpy(np.float64)
    return {method: values[at] for method, at in table.groupby("method").indices.items() if len(at) > 1}


def _group_means(points: Values, groups: int) -> Values:
    """The means of groups of equal size, from the lowest x to the highest."""
    points = points[np.isfinite(points).all(axis=1)]
    parts = np.array_split(points[np.argsort(points[:, 0])], max(groups, 1))
    return np.array([part.mean(axis=0) for part in parts if len(part)]).reshape(-1, 2)
