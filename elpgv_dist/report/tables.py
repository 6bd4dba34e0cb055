"""The page's tables, with every cell as text."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from elpgv_dist.quality.options import flag
from elpgv_dist.report import verdict
from elpgv_dist.report.views import COHORTS, SMALLEST_GROUP, RunView, TraitView, cohort_of, smallest
from elpgv_dist.results.model import RELIABILITY

_MARKERS, _FLAGS_OF_A_KIND, _LEVELS = 5, 4, 20
_LR_STATISTICS = {"lr_bias": "LR bias", "lr_dispersion": "LR slope", "lr_accuracy_ratio": "LR ratio"}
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
    "no_forward_value": "No value in the column of --forward",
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
    note: str = ""


def overview(run: RunView) -> Table:
    """One row a trait."""
    rows = []
    for trait in run.traits:
        score, standing = trait.scores.get(trait.lead), verdict.standing(trait)
        remark = "" if standing == verdict.UNTESTED else f"ensemble: {standing}"
        figures = [
            *(_number(score and getattr(score, name)) for name in ("r", "within", "se")),
            _number(trait.result.h2),
        ]
        size = _number(trait.result.training_samples, ",.0f")
        rows.append([trait.name, "can't be told from chance" if trait.no_signal else remark, *figures, size])
    return _table("", ["Trait", "Verdict", "r", "r within", "SE", "Heritability", "Trained on"], rows, 2)


def comparisons(trait: TraitView) -> list[Table]:
    """For each cohort of a cross-validation, the methods' mean metrics and their tests against the ensemble."""
    metrics, tables = trait.run.rows("metrics", trait.name), []
    headings = {name: heading for name, heading in (trait.metrics | _LR_STATISTICS).items() if name in metrics}
    columns = list(headings)
    for cohort, scores in trait.cohorts.items():
        own = metrics if cohort is None else metrics[cohort_of(metrics) == cohort]
        means = own.groupby("method")[columns].mean().to_dict("index")
        rows = [
            [method, _number(score.r, ".3f"), _number(score.within, ".3f"), _number(score.se, ".3f")]
            + [_ABSENT if np.isnan(score.p) else verdict.p_value(score.p)]
            + [_number(means[method][name], "#.4g" if name in ("rmse", "lr_bias") else ".2f") for name in columns]
            for method, score in sorted(scores.items(), key=lambda item: -item[1].r)
        ]
        header = ["Method", "r", "r within", "SE", "p against the ensemble", *headings.values()]
        tables.append(_table(COHORTS.get(cohort or "", "").capitalize(), header, rows))
    return tables


def candidates(trait: TraitView) -> list[Table]:
    """The first samples by breeding value, among those that were not trained on and among those that were."""
    if not trait.result.report_ids:
        return []
    table, tables = trait.run.rows("predictions", trait.name), []
    key, label = trait.ranking
    families = trait.run.samples["family"].to_numpy() if len(trait.run.samples) else np.full(len(table), "")
    values, checks = table[key].to_numpy(np.float64), trait.result.checks_value
    for caption, chosen, count in trait.candidates:
        first = table.iloc[chosen]
        gains = {
            "the mean": values[chosen] - values.mean(),
            "the checks": values[chosen] - (np.nan if checks is None else checks),
        }
        columns = {
            "Sample": first["sample"],
            "Family": families[chosen],
            "Records": [f"{count:,}" if count else "" for count in first["n_records"]],
            "Reliability": [_number(each) for each in first[RELIABILITY]],
            label: _column(first[key]),
            "Over the checks": _column(gains["the checks"]),
            trait.outcome.capitalize(): _column(first[trait.outcome]),
        }
        if rows := [list(row) for row in zip(*columns.values(), strict=True)]:
            verb = "change the trait by" if trait.result.lower_is_better else "gain"
            over = [f"{_column([gain.mean()])[0]} over {name}" for name, gain in gains.items() if np.isfinite(gain[0])]
            note = (
                "" if trait.no_signal else f"Selecting these is expected to {verb} {' and '.join(over)}, {trait.scale}."
            )
            tables.append(replace(_table(f"{caption}: {len(rows)} of {count:,}", list(columns), rows, 2), note=note))
    return tables


def flagged(trait: TraitView) -> Table:
    """The first findings of each kind. Those that name a sample are left out where no sample may be named."""
    flags = trait.flagged
    if len(flags) and not all(each.result.report_ids for each in trait.run.traits):
        flags = flags[flags["sample"] == ""]
    first = flags.groupby("kind").head(_FLAGS_OF_A_KIND).to_dict("records") if len(flags) else []
    rows = [[each["kind"].capitalize(), each["sample"], each["detail"], each["action"]] for each in first]
    return _table("", ["Flag", "Sample", "Finding", "Action"], rows, 4)


def by_level(trait: TraitView) -> Table:
    """The accuracy within the largest levels of `--by`."""
    rows = trait.run.rows("by_level", trait.name)
    if len(rows):
        rows = rows[(rows["method"] == trait.lead) & (rows.get("cohort", trait.cohort) == trait.cohort)]
    shown = (
        rows[rows["r"].notna() & (trait.result.report_ids | (rows["samples"] >= SMALLEST_GROUP))] if len(rows) else rows
    )
    first = shown.nlargest(_LEVELS, "samples").to_dict("records") if len(shown) else []
    cells = [
        [each["level"], f"{each['samples']:,}", _number(each["r"]), _number(each.get("auc_genetic"))] for each in first
    ]
    caption = f"Accuracy by {trait.run.record['options'].get('by')}: {len(cells)} of {len(rows):,} levels"
    return _table(caption, ["Level", "Samples", "r", "AUC"], cells)


def largest_effects(trait: TraitView) -> Table:
    """The markers whose effects are furthest from zero."""
    assert trait.run.model is not None and trait.effects is not None
    first = smallest(-np.abs(trait.effects), _MARKERS)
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
