"""The results of `fit` and `cross_validate`, and the one place where their folders are written and read."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd

from elpgv_dist.errors import InputError
from elpgv_dist.results.model import MODEL, TRAINING, TrainedModel, read_model, write_model
from elpgv_dist.results.stores import check_format, damage_explained
from elpgv_dist.results.tables import read_written_table, write_table
from elpgv_dist.results.traits import TraitResult
from elpgv_dist.runtime.files import PathLike, atomic
from elpgv_dist.runtime.folder import SUMMARY, check_unchanged, open_output, plain

if TYPE_CHECKING:
    import xarray as xr

    from elpgv_dist.report.svg import Plot

REPORT = "report.html"
_FORMAT, _FORMAT_VERSION = "elpgv summary", 1
_TEXT_COLUMNS = ("sample", "trait", "split", "method", "cohort", "family", "term", "level", "kind", "detail", "action")
# `Fit.effects` holds the markers' effects.
_FILES = {"model_effects": "effects.csv"}


@dataclass(eq=False, repr=False)
class Analysis(ABC):
    """A `record` of the run, each trait's results, and tables that are each saved as the CSV file of their name.

    A notebook displays each plot, and its `save` writes an SVG file. `trait` is needed only if the run has several.

    Attributes
    ----------
    flagged, samples, by_level
        What the checks set aside or doubt; each sample's family and leading components; and accuracy by `by` level.
    """

    TABLES: ClassVar[tuple[str, ...]]
    # Those that a run may lack, as all did before 0.4.0. They then have no column.
    OPTIONAL: ClassVar[tuple[str, ...]] = ("flagged", "samples", "by_level")
    record: dict[str, Any]
    traits: dict[str, TraitResult]
    flagged: pd.DataFrame = field(default_factory=pd.DataFrame, kw_only=True)
    samples: pd.DataFrame = field(default_factory=pd.DataFrame, kw_only=True)
    by_level: pd.DataFrame = field(default_factory=pd.DataFrame, kw_only=True)

    @cached_property
    def summary(self) -> dict[str, Any]:
        """What `summary.json` holds: each trait's weights, heritability and diagnostics, and the record of the run."""
        traits = {name: trait.to_json() for name, trait in self.traits.items()}
        return plain(
            {"format": _FORMAT, "format_version": _FORMAT_VERSION}
            | self.record
            | {"tables": self._tables(), "traits": traits}
        )

    def _tables(self) -> list[str]:
        return [*self.TABLES, *(name for name in self.OPTIONAL if len(getattr(self, name).columns))]

    def plot_accuracy(self, trait: str | None = None) -> Plot:
        """Each method's correlation with held-out phenotypes, and that of each split."""
        return self._plot("accuracy", trait)

    def plot_weights(self, trait: str | None = None) -> Plot:
        """Each method's weight in the ensemble, and that of each split."""
        return self._plot("weights", trait)

    def plot_predictions(self, trait: str | None = None) -> Plot:
        """Observed against predicted, out of fold; for a binary trait, by groups."""
        return self._plot("predictions", trait)

    def plot_effects(self, trait: str | None = None) -> Plot:
        """A fit's marker effects on the breeding value, along the genome."""
        return self._plot("effects", trait)

    def _plot(self, name: str, trait: str | None) -> Plot:
        from elpgv_dist.report import plots, views

        return getattr(plots, name)(views.RunView(self).trait(trait))

    @classmethod
    def files(cls) -> list[str]:
        """What `save` writes, apart from the summary."""
        return [REPORT, *map(_file, cls.TABLES + cls.OPTIONAL)]

    def save(self, out: PathLike, *, overwrite: bool = False) -> None:
        """Write the same folder as the command line does. Another run's results are replaced only with `overwrite`."""
        with open_output(self.record["command"], out, self.files(), overwrite) as output:
            output.finished(self.record["run"])
            output.publish(self.summary, self._write)

    @classmethod
    def read(cls, folder: Path) -> Self:
        """Load what `save` wrote."""
        with damage_explained(folder):
            summary, stores = _read_summary(folder), cls._read_stores(folder)
            verified = check_unchanged(folder)
            names = [*cls.TABLES, *set(cls.OPTIONAL).intersection(summary.pop("tables", ()))]
            tables = {name: read_written_table(folder / _file(name), _TEXT_COLUMNS) for name in names}
            traits = {name: TraitResult.from_json(saved) for name, saved in summary.pop("traits").items()}
            result = cls(summary, traits, **tables, **stores)
            if not verified:
                result._check_rows()
            return result

    @abstractmethod
    def _check_rows(self) -> None:
        """Raise `ValueError` if the tables lack rows that the summary implies, in a folder without checksums."""

    def _write(self, folder: Path) -> None:
        from elpgv_dist.report.page import render

        for name in self._tables():
            write_table(getattr(self, name), folder / _file(name))
        with atomic(folder / REPORT) as draft:
            draft.write_text(render(self), encoding="utf-8")

    @classmethod
    def _read_stores(cls, folder: Path) -> dict[str, Any]:
        return {}

    @abstractmethod
    def _overview(self) -> list[tuple[str, pd.DataFrame]]:
        """For each trait, a headline and a small table."""

    def __repr__(self) -> str:
        shown = {"float_format": "{:.3f}".format, "na_rep": "-"}
        return "\n\n".join(f"{headline}\n{table.to_string(**shown)}" for headline, table in self._overview()) + "".join(
            f"\n\n{line}" for line in self._flag_counts()
        )

    def _repr_html_(self) -> str:
        shown = {"float_format": "{:.3f}".format, "na_rep": "", "border": 0}
        return "".join(
            f"<p>{escape(headline)}</p>{table.to_html(**shown)}" for headline, table in self._overview()
        ) + "".join(f"<p>{escape(line)}</p>" for line in self._flag_counts())

    def _flag_counts(self) -> list[str]:
        counts = ", ".join(f"{kind} {count:,}" for kind, count in self.record.get("flagged", {}).items())
        return [f"Flagged: {counts}. See the table `flagged`."] if counts else []


@dataclass(eq=False, repr=False)
class Fit(Analysis):
    """A trained model, and its predictions for every genotyped sample.

    Attributes
    ----------
    predictions
        One row a sample and trait.
    out_of_fold
        The training samples' predictions from the inner folds; empty if the run had none.
    model
        What `predict` and `export` use.
    model_effects
        The fixed and random effects, which are saved as `effects.csv`.
    """

    TABLES: ClassVar = ("predictions", "out_of_fold")
    OPTIONAL: ClassVar = (*Analysis.OPTIONAL, "model_effects")
    predictions: pd.DataFrame
    out_of_fold: pd.DataFrame
    model: TrainedModel
    model_effects: pd.DataFrame = field(default_factory=pd.DataFrame, kw_only=True)

    @property
    def weights(self) -> pd.DataFrame:
        """Each method's `weight` in the ensemble and its `gebv_weight`, by trait."""
        return pd.concat(
            [each.blend.weight_table().assign(trait=name) for name, each in self.model.traits.items()],
            ignore_index=True,
        )[["trait", "method", "weight", "gebv_weight"]]

    @property
    def effects(self) -> xr.Dataset:
        """`variant_effect` (traits, methods, variants) of the counted allele, with the map and the frequencies.

        The methods are `gebv` and the additive members.
        """
        import xarray as xr

        variants = self.model.variants
        effects = [trait.marker_effects() for trait in self.model.traits.values()]
        values = np.array([list(each.values()) for each in effects]).reshape(len(effects), -1, len(variants))
        labels = {
            f"variant_{name}": ("variants", variants[name]) for name in ("id", "contig", "position", "ref", "alt")
        }
        return xr.Dataset(
            {
                "variant_effect": (("traits", "methods", "variants"), values),
                "variant_frequency": ("variants", variants["mean"] / self.model.ploidy),
            },
            {"traits": list(self.model.traits), "methods": list(effects[0]), **labels},
        )

    def predict(self, genotypes: Any, **options: Any) -> pd.DataFrame:
        """Score new samples. The options are those of `elpgv_dist.predict`."""
        from elpgv_dist.commands.predict import predict

        return predict(self.model, genotypes, **options)

    def export(self, out: PathLike, **options: Any) -> None:
        """Write `gebv` as one weight a marker. The options are those of `elpgv_dist.export`."""
        from elpgv_dist.commands.export import export

        export(self.model, out, **options)

    @classmethod
    def files(cls) -> list[str]:
        return [*super().files(), MODEL, TRAINING]

    def _write(self, folder: Path) -> None:
        super()._write(folder)
        write_model(self.model, folder)

    @classmethod
    def _read_stores(cls, folder: Path) -> dict[str, Any]:
        return {"model": read_model(folder)}

    def _check_rows(self) -> None:
        if len(self.predictions) != (rows := self.record["samples"] * len(self.traits)):
            raise ValueError(f"predictions.csv has {len(self.predictions):,} rows instead of {rows:,}")

    def _overview(self) -> list[tuple[str, pd.DataFrame]]:
        parts = []
        for name, trait in self.traits.items():
            table = pd.DataFrame({"weight": trait.weights, "gebv weight": trait.gebv_weights}, dtype=float)
            if trait.out_of_fold_r:
                table = table.reindex(list(trait.out_of_fold_r))
                table["r, inner folds"] = pd.Series(trait.out_of_fold_r, dtype=float)
                table["r_within"] = pd.Series(trait.out_of_fold_r_within, dtype=float)
            sizes = f"trained on {trait.training_samples:,} of {self.record['samples']:,} samples"
            parts.append((f"{_named(name, trait)}: {sizes}{_remarks(trait)}", table))
        return parts


@dataclass(eq=False, repr=False)
class CrossValidation(Analysis):
    """How well each method and the ensemble predict held-out samples.

    Attributes
    ----------
    metrics
        One row a trait, split and method.
    comparison
        One row a trait and method: its mean r, and the paired tests against the ensemble.
    weights
        One row a trait, split and member.
    out_of_fold
        One row a trait, split and held-out sample: its adjusted phenotype and its predictions.
    """

    TABLES: ClassVar = ("metrics", "comparison", "weights", "out_of_fold")
    metrics: pd.DataFrame
    comparison: pd.DataFrame
    weights: pd.DataFrame
    out_of_fold: pd.DataFrame

    def _check_rows(self) -> None:
        scored, predicted = (
            set(zip(each["trait"], each["split"], strict=True)) for each in (self.metrics, self.out_of_fold)
        )
        if scored != predicted:
            raise ValueError("metrics.csv and out_of_fold.csv do not hold the same splits")

    def _overview(self) -> list[tuple[str, pd.DataFrame]]:
        parts = []
        for name, trait in self.traits.items():
            metrics = self.metrics[self.metrics["trait"] == name]
            if "split" in self.comparison:
                table = metrics.set_index(["split", "method"]).drop(columns="trait")
                sizes = self.out_of_fold.loc[self.out_of_fold["trait"] == name, "split"].value_counts()
                table.insert(0, "samples", metrics["split"].map(sizes).to_numpy())
            else:
                keys = [key for key in ("cohort", "method") if key in metrics]
                tests = self.comparison[self.comparison["trait"] == name].set_index(keys)
                means = metrics.drop(columns=["trait", "split"]).groupby(keys, sort=False).mean()
                table = (
                    means.iloc[:, :2].join(tests[["se_corrected", "difference", "p_corrected"]]).join(means.iloc[:, 2:])
                )
                table["weight"] = table.index.get_level_values("method").map(trait.weights)
                table = table.sort_index(level=0, sort_remaining=False, ascending=False) if keys[1:] else table
                table = table.rename_axis([None] * len(keys))
            headline = f"{_named(name, trait)}: accuracy on held-out samples, over {trait.splits} split(s)"
            parts.append((headline + _remarks(trait), table.dropna(axis="columns", how="all")))
        return parts


def load(path: PathLike) -> Fit | CrossValidation:
    """Load the folder that `fit`, `cross_validate` or their results' `save` wrote. No code in it is run.

    Raises
    ------
    InputError
        If the run is unfinished, or the folder is damaged, edited or of a newer format.
    """
    folder = Path(path).expanduser()
    if not (folder / SUMMARY).is_file():
        raise InputError(
            f"{folder} has no {SUMMARY}, so it is not a finished fit or cross-validation; "
            f"to score samples with a {MODEL} alone, give its path to `predict`"
        )
    return (Fit if _read_summary(folder).get("command") == "fit" else CrossValidation).read(folder)


def _read_summary(folder: Path) -> dict[str, Any]:
    with damage_explained(folder / SUMMARY):
        summary = json.loads((folder / SUMMARY).read_text(encoding="utf-8"))
    check_format(folder / SUMMARY, summary, _FORMAT, _FORMAT_VERSION)
    return summary


def _file(table: str) -> str:
    return _FILES.get(table, f"{table}.csv")


def _named(name: str, trait: TraitResult) -> str:
    return f"{name} (case: {trait.case})" if trait.case is not None else name


def _remarks(trait: TraitResult) -> str:
    remarks = "" if trait.h2 is None else f"; h2 {trait.h2:.2f}"
    remarks += "" if trait.h2_se is None else f" (SE {trait.h2_se:.2f})"
    return remarks + ("" if trait.signal else ". No method predicted better than chance, so the weights are equal.")
