"""An ensemble of predictions that were made elsewhere. It needs no genotypes, and loads no compiled kernel."""

from __future__ import annotations

import logging
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from elpgv_dist import __version__
from elpgv_dist.arrays import Values
from elpgv_dist.clusters.opening import open_runner
from elpgv_dist.clusters.runner import Runner
from elpgv_dist.ensemble.rules import WeightCase, Weights, check_rule, fit_weights, opposed_members, reference_method
from elpgv_dist.ensemble.tables import Predicted, read_pair
from elpgv_dist.errors import InputError, check_count, recorded_warnings
from elpgv_dist.evaluation import metrics
from elpgv_dist.pipeline.options import DEFAULT_SEED
from elpgv_dist.pipeline.session import ResourceOptions, Resources
from elpgv_dist.results.tables import write_table
from elpgv_dist.runtime.files import PathLike
from elpgv_dist.runtime.fingerprints import fingerprint
from elpgv_dist.runtime.folder import open_output
from elpgv_dist.tables.reading import TableLike

logger = logging.getLogger(__name__)

FEWEST_TRAINING_ROWS = 3
# With fewer test rows, the reference rule looks at the training rows too.
FEWEST_TEST_ROWS = 20


@dataclass(frozen=True, eq=False, repr=False)
class Combination:
    """The result of `combine`.

    Attributes
    ----------
    predictions
        The test table, with the column `ensemble` added.
    weights
        The columns `method` and `weight`; and `sign`, if a method ran the other way and was turned round (-1).
    summary
        The rule, the seed, the rescaling, and each method's r wherever there were phenotypes.
    """

    predictions: pd.DataFrame
    weights: pd.DataFrame
    summary: dict[str, Any]
    inputs: tuple[Path, ...] = ()

    def save(self, out: PathLike, *, overwrite: bool = False) -> None:
        """Write `predictions.csv`, `weights.csv` and, last, `summary.json`. Other results need `overwrite`."""
        tables = {"predictions.csv": self.predictions, "weights.csv": self.weights}

        def write(stage: Path) -> None:
            for name, table in tables.items():
                write_table(table, stage / name)

        with open_output("combine", out, tables, overwrite, self.inputs) as output:
            if not output.finished(fingerprint(self.summary, self.predictions["ensemble"].to_numpy())):
                output.publish(self.summary, write)

    def __repr__(self) -> str:
        title = f"Ensemble of {len(self.predictions):,} rows by the {self.summary['ensemble_rule']} rule"
        return f"{title}\n{self.weights.to_string(index=False, float_format='{:.3f}'.format)}"


def combine(
    train: TableLike,
    test: TableLike,
    *,
    ensemble_rule: str,
    trait: str | None = None,
    methods: Sequence[str] = (),
    missing: Sequence[str] = (),
    seed: int = DEFAULT_SEED,
    out: PathLike | None = None,
    overwrite: bool = False,
    **resources: Unpack[ResourceOptions],
) -> Combination:
    """Weight the predictions of any number of methods, and apply the weights to a test table.

    Parameters
    ----------
    train
        A file or DataFrame with one row a sample: the phenotypes, and one column of predictions a method.
    test
        The same methods' predictions for new samples. Phenotypes here are only used to report accuracy.
    ensemble_rule
        "out-of-fold" if each training prediction was made without that sample's phenotype; "reference", the rule
        of Gu et al., if they are fitted values; "mean" for equal weights. The tables can't tell which is so.
    trait
        The column of phenotypes; by default `obs`.
    methods
        The columns to combine; by default the numeric ones that aren't IDs. Others pass through.
    missing
        Codes for missing values, beyond NA and the empty cell.
    seed
        The seed of the search for the weights.
    out, overwrite
        A folder to save the result in, and whether it may replace another.
    **resources
        Where the search runs; see `Resources`.

    Examples
    --------
    >>> train = pd.DataFrame({"obs": [1.0, 2.0, 4.0], "a": [1.5, 2.0, 3.5], "b": [0.5, 2.5, 3.0]})
    >>> test = pd.DataFrame({"line": ["x", "y"], "a": [1.0, 3.0], "b": [2.0, 2.0]})
    >>> combine(train, test, ensemble_rule="mean").predictions
      line    a    b  ensemble
    0    x  1.0  2.0       1.5
    1    y  3.0  2.0       2.5
    """
    check_rule(ensemble_rule)
    check_count("--seed", seed, 0)
    where = Resources(**resources)
    methods, missing = ([names] if isinstance(names, str) else names for names in (methods, missing))
    with recorded_warnings() as warned:
        known, new = read_pair(train, test, trait, methods, missing)
        result = _combination(known, new, train, test, ensemble_rule, seed, where)
    result.summary["warnings"] = warned
    if out is not None:
        result.save(out, overwrite=overwrite)
    return result


def _combination(
    known: Predicted, new: Predicted, train: TableLike, test: TableLike, ensemble_rule: str, seed: int, where: Resources
) -> Combination:
    predictions, observed = _training_rows(known)
    logger.info("Combining %s; the phenotypes are in %s", ", ".join(known.columns), known.trait)
    turned = opposed_members(predictions, observed) & (ensemble_rule == "out-of-fold")
    turned_names = np.array(known.columns)[turned].tolist()
    if turned_names:
        logger.info("Turned round, as they fall when the phenotypes rise: %s", ", ".join(turned_names))
    # A turned score has no level of its own, so it gets that of the phenotypes.
    signs, shifts = np.where(turned, -1, 1), turned * (observed.mean() + predictions.mean(axis=0))
    predictions = predictions * signs + shifts
    reference = reference_method(predictions, observed) if ensemble_rule == "reference" else None
    with _runner(where) as runner:
        if reference is None:
            weights = _fit_to_phenotypes(predictions, observed, ensemble_rule, seed, runner)
        else:
            weights = _fit_to_reference(predictions, new, reference, seed, runner)
    if not weights.signal:
        logger.warning("The predictions show no signal, so the methods get equal weights")
    # Rescaling stretches the ensemble about its training mean, so it stays on the level of the members.
    intercept = float((1 - weights.scale) * (predictions.mean(axis=0) @ weights.weights) + weights.apply(shifts))
    ensemble = intercept + weights.apply(new.predictions * signs)
    summary = {
        "format_version": 1,
        "command": "combine",
        "version": __version__,
        "ensemble_rule": ensemble_rule,
        "seed": seed,
        "trait": known.trait,
        "weights": dict(zip(known.columns, weights.weights.tolist(), strict=True)),
        "turned": turned_names,
        "scale": weights.scale,
        "intercept": intercept,
        "signal": weights.signal,
        "fitness": weights.fitness,
        "reference_method": None if reference is None else known.columns[reference],
        "train": _describe(known, weights.apply(known.predictions * signs)),
        "test": _describe(new, ensemble),
    }
    return Combination(
        _test_table(test, new).assign(ensemble=ensemble),
        pd.DataFrame({"method": known.columns, "weight": weights.weights, **({"sign": signs} if turned_names else {})}),
        summary,
        tuple(Path(table).resolve() for table in (train, test) if not isinstance(table, pd.DataFrame)),
    )


@contextmanager
def _runner(where: Resources) -> Iterator[Runner | None]:
    """None unless the user chose a place or may have a client: the search takes less time than loading Dask."""
    if where == Resources() and "distributed" not in sys.modules:
        with threadpool_limits(1):
            yield None
        return
    with open_runner(
        workers=where.workers, memory=where.memory, cluster=where.cluster, scheduler=where.scheduler
    ) as runner:
        yield runner


def _training_rows(known: Predicted) -> tuple[Values, Values]:
    usable = known.complete & ~np.isnan(known.observed)
    name = known.table.attrs["name"]
    if usable.sum() < FEWEST_TRAINING_ROWS:
        raise InputError(
            f"{name} has {usable.sum()} row(s) with a phenotype and every prediction; "
            f"at least {FEWEST_TRAINING_ROWS} are needed"
        )
    if not metrics.varies(known.observed[usable]):
        raise InputError(f"{name}: column {known.trait!r} is constant; name the phenotypes with --trait")
    return known.predictions.T.compress(usable, axis=1).T, known.observed[usable]


def _fit_to_phenotypes(predictions: Values, observed: Values, rule: str, seed: int, runner: Runner | None) -> Weights:
    """Two classes are fitted by AUC, the higher value being the case, and stay on the scale of their codes."""
    is_case = observed == observed.max()
    binary = bool((is_case | (observed == observed.min())).all())
    [weights] = fit_weights(
        [WeightCase(predictions, is_case * 1.0 if binary else observed, seed, "auc" if binary else "r")], rule, runner
    )
    if binary and rule == "out-of-fold" and weights.signal:
        return replace(weights, scale=metrics.slope(predictions @ weights.weights, observed))
    return weights


def _fit_to_reference(training: Values, new: Predicted, reference: int, seed: int, runner: Runner | None) -> Weights:
    members = new.predictions.T.compress(new.complete, axis=1).T
    if len(members) < FEWEST_TEST_ROWS:
        members = np.concatenate([training, members])
    return fit_weights([WeightCase(members, members[:, reference], seed)], "reference", runner)[0]


def _describe(predicted: Predicted, ensemble: Values) -> dict[str, Any]:
    """How a table was read, and the r of each method and of the ensemble on its complete rows."""
    attrs, complete = predicted.table.attrs, predicted.complete
    incomplete = int((~complete).sum())
    if incomplete:
        logger.warning("%s: %d row(s) lack a prediction, and get no ensemble", attrs["name"], incomplete)
    scored = complete & ~np.isnan(predicted.observed)
    observed = predicted.observed[scored]
    columns = zip([*predicted.columns, "ensemble"], [*predicted.predictions.T, ensemble], strict=True)
    return {
        **{key: attrs[key] for key in ("name", "format", "separator")},
        "rows": len(ensemble),
        "rows_lacking_a_prediction": incomplete,
        "rows_scored": len(observed),
        "other_columns": [name for name in predicted.table if name not in (*predicted.columns, predicted.trait)],
        "r": {name: metrics.r(values[scored], observed) for name, values in columns} if len(observed) > 2 else None,
    }


def _test_table(test: TableLike, new: Predicted) -> pd.DataFrame:
    """A DataFrame as it came; a file as text, but for its predictions and phenotypes."""
    if isinstance(test, pd.DataFrame) and len(test) == len(new.table):
        return test
    read = dict(zip([*new.columns, new.trait], [*new.predictions.T, new.observed], strict=True))
    return pd.DataFrame({name: read.get(name, column) for name, column in new.table.items()})
