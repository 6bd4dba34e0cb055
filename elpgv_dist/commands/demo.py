"""A whole analysis of a simulated breeding population, which needs no files."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

import pandas as pd

from elpgv_dist.commands.fit import fit
from elpgv_dist.commands.simulate import simulate
from elpgv_dist.evaluation import metrics
from elpgv_dist.pipeline.options import DEFAULT_SEED
from elpgv_dist.pipeline.session import ResourceOptions
from elpgv_dist.results.analyses import REPORT, Fit
from elpgv_dist.runtime.files import PathLike, private_folder

DATA = "data"
_CANDIDATE_EVERY = 5
_SHOWN = 5


@dataclass(frozen=True, eq=False)
class Demo:
    """The fit, and its `candidates`: the samples whose phenotypes were hidden, best first, with their true values."""

    fit: Fit
    candidates: pd.DataFrame
    report: Path

    def __repr__(self) -> str:
        truth = self.candidates["true_value"]
        accuracy = {
            name: metrics.r(self.candidates[name], truth) for name in ("ensemble", *self.fit.summary["methods"])
        }
        best = self.candidates[["sample", "prediction", "gebv", "gblup_reliability", "true_value"]].head(_SHOWN)
        return "\n".join(
            [
                f"{self.fit}\n",
                f"Correlation with the true genetic values of {len(truth)} candidates that have no phenotype:",
                ", ".join(f"{name} {r:.2f}" for name, r in accuracy.items()),
                f"\nThe best {_SHOWN} candidates:",
                best.to_string(index=False, float_format="{:.2f}".format),
                f"\nOpen the report in a browser: {self.report}",
            ]
        )


def demo(
    out: PathLike, *, seed: int = DEFAULT_SEED, overwrite: bool = False, **resources: Unpack[ResourceOptions]
) -> Demo:
    """Simulate families into `out/data`, hide every fifth phenotype, and fit the default ensemble into `out`."""
    data = private_folder(out := Path(out).expanduser()) / DATA
    simulated = simulate(
        samples=600, variants=2000, qtl=30, h2=0.5, seed=seed, out=data, overwrite=overwrite, **resources
    )
    (trait,) = simulated.traits
    known = simulated.phenotypes.drop(simulated.phenotypes.index[::_CANDIDATE_EVERY])
    result = fit(simulated.genotypes, known, traits=[trait], seed=seed, out=out, overwrite=overwrite, **resources)
    candidates = result.predictions[~result.predictions["in_training"]]
    candidates = candidates.merge(simulated.true_values.rename(columns={trait: "true_value"}), on="sample")
    return Demo(result, candidates.sort_values("ensemble", ascending=False), out / REPORT)
