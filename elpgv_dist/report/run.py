"""The results of `fit` or `cv`, as the report reads them: one trait at a time."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from elpgv_dist.errors import InputError
from elpgv_dist.results.model import TrainedModel

COHORTS = {"new": "new samples", "already_tested": "samples that have training records too"}
_FEWEST_NEW = 20


@dataclass(frozen=True)
class Score:
    """A mean held-out `r`, with its corrected `se`, and the corrected `p` against the ensemble; NaN where unknown."""

    r: float
    se: float = np.nan
    p: float = np.nan


@dataclass(eq=False)
class Run:
    """A summary, the tables by name and, for a fit, the model."""

    summary: dict[str, Any]
    tables: dict[str, pd.DataFrame]
    model: TrainedModel | None
    _positions: dict[str, dict[str, NDArray[np.int64]]] = field(default_factory=dict)

    @property
    def is_fit(self) -> bool:
        return self.model is not None

    @property
    def methods(self) -> list[str]:
        return self.summary["methods"]

    @property
    def lead(self) -> str:
        """Whose accuracy is the run's."""
        return "ensemble" if len(self.methods) > 1 else self.methods[0]

    @cached_property
    def traits(self) -> list[TraitRun]:
        return [TraitRun(self, name, facts) for name, facts in self.summary["traits"].items()]

    def trait(self, name: str | None) -> TraitRun:
        """The trait of this name, which a run of one trait doesn't need."""
        found = [trait for trait in self.traits if name in (None, trait.name)]
        if len(found) != 1:
            raise InputError(f"give trait= as one of this run's traits: {', '.join(self.summary['traits'])}")
        return found[0]

    def rows(self, table: str, trait: str) -> pd.DataFrame:
        """One trait's part of a table."""
        whole = self.tables[table]
        if len(self.traits) == 1 or whole.empty:
            return whole
        if table not in self._positions:
            self._positions[table] = whole.groupby("trait", sort=False).indices
        return whole.take(self._positions[table][trait])

    @cached_property
    def scores(self) -> dict[str, dict[str | None, dict[str, Score]]]:
        """By trait, cohort and method. The cohort is None unless `--test-on` made them."""
        scores: dict[str, dict[str | None, dict[str, Score]]] = {trait.name: defaultdict(dict) for trait in self.traits}
        for trait in self.traits:
            for method, r in trait.facts.get("out_of_fold_r", {}).items():
                scores[trait.name][None][method] = Score(np.nan if r is None else r)
        for row in [] if self.is_fit else self.tables["comparison"].to_dict("records"):
            score = Score(row["mean"], row["se_corrected"], row["p_corrected"])
            scores[row["trait"]][row.get("split")][row["method"]] = score
        return scores


@dataclass(eq=False)
class TraitRun:
    """One trait of a run. `facts` is its part of the summary."""

    run: Run
    name: str
    facts: dict[str, Any]

    @property
    def binary(self) -> bool:
        return self.facts["type"] == "binary"

    @cached_property
    def cohorts(self) -> dict[str | None, dict[str, Score]]:
        """The scores by cohort, new samples first.

        `gebv` is left out where it is the ensemble itself, and the new samples where they are a stray few.
        """
        repeat = "gebv" if len(self.facts["gebv_weights"]) == len(self.run.methods) else None
        found = self.run.scores[self.name]
        return {
            cohort: {method: score for method, score in found[cohort].items() if method != repeat}
            for cohort in (None, *COHORTS)
            if cohort in found and not (cohort == "new" and self.stray_new)
        }

    @cached_property
    def stray_new(self) -> int:
        """How many samples are new, if they are too few to judge by and the already tested ones are not; else 0."""
        if not COHORTS.keys() <= self.run.scores[self.name].keys():
            return 0
        sizes = self.run.rows("out_of_fold", self.name)["split"].value_counts()
        return int(sizes["new"]) if sizes["new"] < _FEWEST_NEW <= sizes["already_tested"] else 0

    @property
    def stability(self) -> dict[str, float]:
        """For each method that iterates, the share of its fits that were stable. A chain too short to tell was not."""
        return {
            method: float(details.get("converged") or 0)
            for method, details in self.facts["diagnostics"].items()
            if "converged" in details or "sweeps" in details
        }

    @property
    def cohort(self) -> str | None:
        """The cohort that the verdict rests on: the new samples, if there are any."""
        return next(iter(self.cohorts), None)

    @property
    def scores(self) -> dict[str, Score]:
        """That cohort's scores; empty if nothing was held out."""
        return self.cohorts.get(self.cohort, {})

    @property
    def best_method(self) -> str:
        return max(self.run.methods, key=lambda method: self.scores[method].r)

    def held_out(self, table: str = "out_of_fold") -> pd.DataFrame:
        """That cohort's rows of a table."""
        rows = self.run.rows(table, self.name)
        return rows if self.cohort is None else rows[rows["split"] == self.cohort]

    @cached_property
    def tested(self) -> int:
        """How many different samples were held out. Repeated splits are taken to overlap as little as they can."""
        if self.run.is_fit:
            return self.facts["training_samples"]
        if self.cohort:
            return len(self.held_out())
        share, training = self.facts["test_share"], self.facts["training_samples"]
        return min(round(self.facts["splits"] * training * share / (1 - share)), self.facts["genotyped_samples"])

    @property
    def no_signal(self) -> bool:
        """Whether the accuracy is what chance could give; False if it was not measured."""
        if self.run.is_fit:
            return not self.facts["signal"]
        # Where the splits train on each other's test samples, each pair counts twice, and r varies twice as much.
        variance = min(self.facts["splits"], 2) / max(self.tested - 3, 1)
        return not self.scores[self.run.lead].r > np.tanh(1.96 * np.sqrt(variance))

    @cached_property
    def effects(self) -> NDArray[np.float64] | None:
        """What each counted allele adds to `gebv`; None for `cv`, or if no method is additive."""
        return self.run.model.traits[self.name].marker_effects().get("gebv") if self.run.model else None
