"""A fit or a cross-validation as the report sees it: one trait at a time, in the terms of that trait's family."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
import pandas as pd

from elpgv_dist.arrays import Array, Indices, Values
from elpgv_dist.ensemble.rules import SIGNAL_Z
from elpgv_dist.errors import InputError
from elpgv_dist.evaluation.metrics import auc
from elpgv_dist.report import charts
from elpgv_dist.report.charts import Genome, lay_out
from elpgv_dist.report.svg import Canvas
from elpgv_dist.results.analyses import Analysis, CrossValidation, Fit
from elpgv_dist.results.traits import TraitResult

COHORTS = {"new": "new samples", "already_tested": "samples that have training records too"}
SMALLEST_GROUP = 20
_FEWEST_NEW, _FEW_CASES, _CANDIDATES = 20, 50, 10
_SOUND_SLOPES = (0.7, 1.4)
_DIAGONAL = "On the dashed line, observed equals predicted."


@dataclass(frozen=True)
class Accuracy:
    """A mean held-out `r`, with its corrected `se`, and the corrected `p` against the ensemble; NaN where unknown."""

    r: float
    within: float = np.nan
    se: float = np.nan
    p: float = np.nan


def smallest(values: Array, count: int) -> Array:
    """The positions of the smallest values, in order, without sorting them all."""
    first = np.sort(np.argpartition(values, count)[:count]) if len(values) > count else np.arange(len(values))
    return first[np.argsort(values[first], kind="stable")]


def cohort_of(rows: pd.DataFrame) -> pd.Series:
    """One test's cohorts are its splits."""
    return rows["cohort" if "cohort" in rows else "split"]


class RunView:
    """`record` says how the run went, and `model` is that of a fit. The run's accuracy is that of its `lead`."""

    def __init__(self, analysis: Analysis) -> None:
        self._analysis, self.record, self.is_fit = analysis, analysis.record, isinstance(analysis, Fit)
        self.model = analysis.model if isinstance(analysis, Fit) else None
        self.flagged, self.samples, self.by_level = analysis.flagged, analysis.samples, analysis.by_level
        self.methods: list[str] = self.record["methods"]
        self.lead = "ensemble" if len(self.methods) > 1 else self.methods[0]
        self.traits = [_VIEWS[result.type](self, name, result) for name, result in analysis.traits.items()]
        self._positions: dict[str, dict[str, Indices]] = {}

    @cached_property
    def genome(self) -> Genome:
        if self.model is None:
            raise InputError("a cross-validation keeps no marker effects; plot those of a fit")
        return lay_out(self.model.variants)

    @property
    def within(self) -> str:
        """What `r_within` is taken within."""
        by = self.record["options"].get("by")
        return f"within levels of {by}" if by else "beyond the ten leading principal components"

    def trait(self, name: str | None) -> TraitView:
        """The trait of this name, which a run of one trait doesn't need."""
        found = [trait for trait in self.traits if name in (None, trait.name)]
        if len(found) != 1:
            raise InputError(f"give trait= as one of this run's traits: {', '.join(self._analysis.traits)}")
        return found[0]

    def rows(self, table: str, trait: str) -> pd.DataFrame:
        """One trait's part of a table."""
        whole = getattr(self._analysis, table)
        if len(self.traits) == 1 or whole.empty:
            return whole
        if table not in self._positions:
            self._positions[table] = whole.groupby("trait", sort=False).indices
        return whole.take(self._positions[table].get(trait, []))

    @cached_property
    def scores(self) -> dict[str, dict[str | None, dict[str, Accuracy]]]:
        """By trait, cohort and method. The cohort is None unless records were held out."""
        scores: dict[str, dict[str | None, dict[str, Accuracy]]] = {
            trait.name: defaultdict(dict) for trait in self.traits
        }
        for trait in self.traits:
            for method, r in (trait.result.out_of_fold_r or {}).items():
                within = (trait.result.out_of_fold_r_within or {}).get(method)
                scores[trait.name][None][method] = Accuracy(*(np.nan if each is None else each for each in (r, within)))
        for row in self._analysis.comparison.to_dict("records") if isinstance(self._analysis, CrossValidation) else []:
            score = Accuracy(row["mean"], row.get("r_within", np.nan), row["se_corrected"], row["p_corrected"])
            scores[row["trait"]][row.get("cohort", row.get("split"))][row["method"]] = score
        return scores


@dataclass(eq=False)
class TraitView:
    """A continuous trait of a run. The class attributes, and the methods at the end, are what other families change."""

    metrics: ClassVar = {"slope": "Slope", "rmse": "RMSE"}
    metrics_note: ClassVar = "A slope below 1 means that predictions spread too widely. RMSE is in the trait's units."
    outcome: ClassVar = "prediction"
    observed: ClassVar = "phenotype_adjusted"
    scale: ClassVar = "in the trait's units"
    ranked_by: ClassVar = "values"
    run: RunView
    name: str
    result: TraitResult

    @property
    def splits(self) -> int:
        return self.result.splits or 1

    @cached_property
    def cohorts(self) -> dict[str | None, dict[str, Accuracy]]:
        """The scores by cohort, new samples first.

        `gebv` is left out where it is the ensemble itself, and the new samples where they are a stray few.
        """
        repeats = {"gebv"} if len(self.result.gebv_weights) == len(self.run.methods) else set()
        repeats |= {"ensemble"} - {self.run.lead}
        found = self.run.scores[self.name]
        return {
            cohort: {method: score for method, score in found[cohort].items() if method not in repeats}
            for cohort in (None, *COHORTS)
            if cohort in found and not (cohort == "new" and self.few_new)
        }

    @cached_property
    def few_new(self) -> int:
        """How many samples are new, if they are too few to judge by and the already tested ones are not; else 0."""
        if not COHORTS.keys() <= self.run.scores[self.name].keys():
            return 0
        sizes = cohort_of(self.run.rows("out_of_fold", self.name)).value_counts()
        return int(sizes["new"]) if sizes["new"] < _FEWEST_NEW <= sizes["already_tested"] else 0

    @property
    def stability(self) -> dict[str, float]:
        """For each method that iterates, the share of its fits that were stable. A chain too short to tell was not."""
        return {
            method: float(details.get("converged") or 0)
            for method, details in self.result.diagnostics.items()
            if "converged" in details or "sweeps" in details
        }

    @property
    def cohort(self) -> str | None:
        """The cohort that the verdict rests on: the new samples, if there are any."""
        return next(iter(self.cohorts), None)

    @property
    def scores(self) -> dict[str, Accuracy]:
        """That cohort's scores; empty if nothing was held out."""
        return self.cohorts.get(self.cohort, {})

    @property
    def lead(self) -> str:
        """What the verdict is about: for a fit, the value by which its candidates are ranked."""
        return "gebv" if self.run.is_fit and "gebv" in self.scores else self.run.lead

    @property
    def ranking(self) -> tuple[str, str]:
        """The column by which a fit's candidates are ranked, and its heading."""
        return ("gebv", "Breeding value") if self.result.gebv_weights else ("ensemble", "Genetic value")

    @cached_property
    def candidates(self) -> list[tuple[str, Indices, int]]:
        """For the samples that were not trained on, and for the rest: a caption, the first few, and their number."""
        table = self.run.rows("predictions", self.name)
        rank = table[self.ranking[0]].to_numpy(np.float64) * (1 if self.result.lower_is_better else -1)
        trained = table["in_training"].to_numpy(bool)
        parts = {"Not trained on": np.flatnonzero(~trained), "Trained on": np.flatnonzero(trained)}
        return [(name, among[smallest(rank[among], _CANDIDATES)], len(among)) for name, among in parts.items()]

    @cached_property
    def flagged(self) -> pd.DataFrame:
        """The findings about this trait, and about all."""
        flags = self.run.flagged
        return flags[flags["trait"].isin(["", self.name])] if len(flags) else flags

    @property
    def best_method(self) -> str:
        return max(self.run.methods, key=lambda method: self.scores[method].r)

    def held_out(self, table: str = "out_of_fold") -> pd.DataFrame:
        """That cohort's rows of a table."""
        rows = self.run.rows(table, self.name)
        return rows if self.cohort is None else rows[cohort_of(rows) == self.cohort]

    @cached_property
    def tested(self) -> int:
        """How many different samples were held out. Repeated splits are taken to overlap as little as they can."""
        if self.run.is_fit:
            return int(self.result.training_samples)
        if self.cohort:
            return self.held_out()["sample"].nunique()
        share, training = self.result.test_share or 0.0, self.result.training_samples
        return min(round(self.splits * training * share / (1 - share)), self.result.genotyped_samples)

    @property
    def no_signal(self) -> bool:
        """Whether the accuracy is what chance could give; False if it was not measured."""
        if self.run.is_fit:
            least = np.tanh(SIGNAL_Z / np.sqrt(max(self.tested - 3, 1)))
            return not self.result.signal or (bool(self.scores) and not self.scores[self.lead].r > least)
        # Where the splits train on each other's test samples, each pair counts twice, and r varies twice as much.
        variance = min(self.splits, 2) / max(self.tested - 3, 1)
        return not self.scores[self.run.lead].r > np.tanh(1.96 * np.sqrt(variance))

    @cached_property
    def effects(self) -> Values | None:
        """What each counted allele adds to `gebv`; None for `cv`, or if no method is additive."""
        return self.run.model.traits[self.name].marker_effects().get("gebv") if self.run.model else None

    def mean_metric(self, column: str) -> float:
        """The mean over the splits of a cross-validation, for the lead."""
        metrics = self.held_out("metrics")
        return metrics.loc[metrics["method"] == self.run.lead, column].mean()

    def definition(self) -> str:
        return ""

    def discrimination(self) -> str:
        return ""

    def heritability_remark(self) -> str:
        """What follows the figure."""
        noise = " Phenotypes include noise, so even true genetic values would not reach r = 1."
        return f".{noise if self.scores and not self.no_signal else ''}"

    def family_doubts(self) -> list[str]:
        slope = self.mean_metric("slope") if self.scores and not self.run.is_fit and not self.no_signal else 1.0
        if not (slope < _SOUND_SLOPES[0] or slope > _SOUND_SLOPES[1]):
            return []
        spread = "overstate" if slope < 1 else "understate"
        return [f"Predictions {spread} the differences between held-out samples (slope {slope:z.2f}, ideally 1)."]

    def scatter(self, points: Values, means: Values) -> Canvas:
        return charts.scatter(points, means, ("Predicted", "Observed, adjusted"), diagonal=True)

    def scatter_caption(self) -> str:
        return (
            f"Small dots are held-out predictions ({charts.MOST_POINTS:,} at most, drawn at random), and large dots "
            f"are the means of equal groups. {_DIAGONAL}"
        )


class BinaryView(TraitView):
    metrics: ClassVar = {"auc_genetic": "AUC", "auc_full": "AUC with covariates"}
    metrics_note, outcome, observed = "An AUC of 0.5 is chance.", "probability", "case"
    scale, ranked_by = "on the liability scale", "genetic risk of being a case"

    def definition(self) -> str:
        result = self.result
        case = f"A case is “{result.case}” ({result.cases:,} records)"
        return f"{case} and a control is “{result.control}” ({result.controls:,})."

    def discrimination(self) -> str:
        rows = self.held_out()
        area = auc(rows["ensemble"], rows["case"]) if self.run.is_fit else self.mean_metric("auc_genetic")
        text = f" By genotype alone, a case outranks a control {area:.0%} of the time (the AUC; chance is 50%)."
        return "" if np.isnan(area) else text

    def heritability_remark(self) -> str:
        liability = self.result.h2_liability
        return " on the 0/1 scale" + ("." if liability is None else f", and {liability:.2f} on the liability scale.")

    def family_doubts(self) -> list[str]:
        result, found = self.result, []
        if min(result.cases or 0, result.controls or 0) < _FEW_CASES:
            found.append(f"With {result.cases:,} cases and {result.controls:,} controls, every figure is rough.")
        if result.calibrated_out_of_fold is False:
            found.append(
                "The probabilities rest on the liability model alone: they were not checked on held-out samples."
            )
        return found

    def scatter(self, points: Values, means: Values) -> Canvas:
        """Only groups are shown, so that nobody can be picked out."""
        same_scale = not self.run.record["options"].get("prevalence")
        return charts.scatter(points[:0], means, ("Predicted probability", "Share of cases"), diagonal=same_scale)

    def scatter_caption(self) -> str:
        text = "Each dot is a group of held-out samples with similar probabilities, which include any covariates"
        text += " and were calibrated on these same samples." if self.run.is_fit else "."
        shifted = "Probabilities are for the population's prevalence, so they need not equal the shares in this sample."
        return f"{text} {shifted if self.run.record['options'].get('prevalence') else _DIAGONAL}"


_VIEWS = {"continuous": TraitView, "binary": BinaryView}
