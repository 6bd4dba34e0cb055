"""The page's tables, with every cell as text."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from elpgv_dist.quality.options import flag
from elpgv_dist.report import verdict
from elpgv_dist.report.views import COHORTS, RunView, TraitView
from elpgv_dist.results.model import RELIABILITY

_CANDIDATES, _MARKERS = 10, 5
_ABSENT = "\N{EN DASH}"
_REASONS = {
    "sample_call_rate": "Too many missing calls; predicted, but not trained on",
    "marker_call_rate": "Too many missing calls",
    "invariant": "No variation",
    "hwe": "Out of Hardy-Weinberg equilibrium",
    "maf": "Rare allele",
    "ld_prune": "Correlated with a marker that was kept",
    "no_id": "No sample ID",
    "keep_remove": "Left out by --keep or --remove",
    "where": "Left out by --where",
    "not_genotyped": "Not genotyped",
    "missing_covariate": "A covariate or factor is missing",
    "no_weight": "No record weight above 0",
    "uninformative": "Inform nothing: a fixed effect of their own fits them exactly",
}


@dataclass(frozen=True)
class Table:
    """The first `words` columns are aligned as text, and the others as numbers."""

    caption: str
    header: list[str]
    rows: list[list[str]]
    words: int = 1


def overview(run: RunView) -> Table:
    """One row a trait."""
    rows = []
    for trait in run.traits:
        score, standing = trait.scores.get(run.lead), verdict.standing(trait)
        remark = "" if standing == verdict.UNTESTED else f"ensemble: {standing}"
        figures = [_number(score and score.r), _number(score and score.se), _number(trait.result.h2)]
        size = _number(trait.result.training_samples, ",.0f")
        rows.append([trait.name, "can't be told from chance" if trait.no_signal else remark, *figures, size])
    return _table("", ["Trait", "Verdict", "r", "SE", "Heritability", "Trained on"], rows, 2)


def comparisons(trait: TraitView) -> list[Table]:
    """For each cohort of a cross-validation, the methods' mean metrics and their tests against the ensemble."""
    metrics, tables = trait.run.rows("metrics", trait.name), []
    columns = list(trait.metrics)
    for cohort, scores in trait.cohorts.items():
        own = metrics if cohort is None else metrics[metrics["split"] == cohort]
        means = own.groupby("method")[columns].mean().to_dict("index")
        rows = [
            [method, _number(score.r, ".3f"), _number(score.se, ".3f")]
            + [_ABSENT if np.isnan(score.p) else verdict.p_value(score.p)]
            + [_number(means[method][name], "#.4g" if name == "rmse" else ".2f") for name in columns]
            for method, score in sorted(scores.items(), key=lambda item: -item[1].r)
        ]
        header = ["Method", "r", "SE", "p against the ensemble", *trait.metrics.values()]
        tables.append(_table(COHORTS.get(cohort or "", "").capitalize(), header, rows))
    return tables


def candidates(trait: TraitView) -> list[Table]:
    """The first samples by breeding value, among those that were not trained on and among those that were."""
    if not trait.result.report_ids:
        return []
    table, tables = trait.run.rows("predictions", trait.name), []
    key, label = ("gebv", "Breeding value") if trait.result.gebv_weights else ("ensemble", "Genetic value")
    rank = table[key].to_numpy(np.float64) * (1 if trait.result.lower_is_better else -1)
    trained = table["in_training"].to_numpy(bool)
    for caption, among in (("Not trained on", np.flatnonzero(~trained)), ("Trained on", np.flatnonzero(trained))):
        first = table.iloc[among[_smallest(rank[among], _CANDIDATES)]]
        columns = [_column(first[key]), [_number(each) for each in first[RELIABILITY]], _column(first[trait.outcome])]
        if rows := [list(row) for row in zip(first["sample"], *columns, strict=True)]:
            header = ["Sample", label, "Reliability", trait.outcome.capitalize()]
            tables.append(_table(f"{caption}: {len(rows)} of {len(among):,}", header, rows))
    return tables


def largest_effects(trait: TraitView) -> Table:
    """The markers whose effects are furthest from zero."""
    assert trait.run.model is not None and trait.effects is not None
    first = _smallest(-np.abs(trait.effects), _MARKERS)
    markers = trait.run.model.variants.iloc[first].to_dict("records")
    rows = [
        [each["id"], f"{each['contig']}:{each['position']}" if each["position"] > 0 else "", each["alt"], effect]
        for each, effect in zip(markers, _column(trait.effects[first]), strict=True)
    ]
    return _table("The largest effects", ["Marker", "Position", "Counted allele", "Effect"], rows, 3)


def convergence(trait: TraitView) -> Table:
    """The methods that iterate until they are stable."""
    rows = [
        [
            method,
            _stability(trait.stability[method], trait.splits),
            *(_number(details.get(name), ",.0f") for name in ("sweeps", "burn_in")),
            _number(details.get("monte_carlo_error"), ".2g"),
        ]
        for method, details in trait.result.diagnostics.items()
        if method in trait.stability
    ]
    return _table("", ["Method", "Stable", "Sweeps", "Burn-in", "Monte Carlo error"], rows, 2)


def dropped(record: dict[str, Any]) -> Table:
    """Every sample, marker and record that was left out, under its first reason."""
    rows = []
    for kind, options in (("samples", "--keep or --remove"), ("markers", "--extract or --exclude")):
        rows.append((kind, f"Left out by {options}", record["left_out_by_lists"][kind]))
        for name, count in record["qc"][kind]["removed"].items():
            threshold = record["qc"]["thresholds"].get(name)
            rows.append((kind, _REASONS[name] + (f" ({flag(name)} {threshold:g})" if threshold else ""), count))
    rows += [("records", _REASONS[name], count) for name, count in record["phenotypes"]["dropped"].items()]
    cells = [[kind.capitalize(), reason, f"{count:,}"] for kind, reason, count in rows if count]
    return Table("", ["Left out", "Why", "Count"], cells, 2)


def _table(caption: str, header: list[str], rows: list[list[str]], words: int = 1) -> Table:
    """A table without the columns that are empty."""
    kept = [k for k in range(len(header)) if any(row[k] not in ("", _ABSENT) for row in rows)]
    return Table(
        caption, [header[k] for k in kept], [[row[k] for k in kept] for row in rows], sum(k < words for k in kept)
    )


def _stability(share: float, splits: int) -> str:
    if 0 < share < 1:
        return f"in {share * splits:.0f} of {splits} splits"
    return "yes" if share else "no"


def _number(value: Any, style: str = ".2f") -> str:
    return _ABSENT if pd.isna(value) else format(value, f"z{style}")


def _column(values: Any) -> list[str]:
    """Numbers with the same decimals: enough to give the largest three digits, and at least two."""
    largest = np.abs(np.nan_to_num(np.asarray(values, float))).max(initial=0)
    decimals = max(2, 2 - int(np.floor(np.log10(largest)))) if largest else 2
    return [_number(value, f",.{decimals}f" if decimals < 8 else ".2e") for value in values]


def _smallest(values: Any, count: int) -> Any:
    """The positions of the smallest values, in order, without sorting them all."""
    first = np.sort(np.argpartition(values, count)[:count]) if len(values) > count else np.arange(len(values))
    return first[np.argsort(values[first], kind="stable")]
