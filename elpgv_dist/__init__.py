"""Genomic prediction with the ELPGV ensemble.

Names are imported on first use, so that the command line starts at once.
"""

from __future__ import annotations

from importlib import import_module
from typing import Any

from elpgv_dist.errors import ConvergenceWarning, InputError, RunError

__version__ = "0.4.0"

_HOMES = {
    "CrossValidation": "results.analyses",
    "Fit": "results.analyses",
    "allele_scores": "commands.allele_scores",
    "cluster": "clusters.launch",
    "combine": "commands.combine",
    "convert": "commands.convert",
    "cross_validate": "commands.cross_validate",
    "export": "commands.export",
    "fit": "commands.fit",
    "kinship": "commands.kinship",
    "load": "results.analyses",
    "open_genotypes": "commands.convert",
    "plan": "commands.plan",
    "predict": "commands.predict",
    "qc": "commands.qc",
    "simulate": "commands.simulate",
}

__all__ = ["ConvergenceWarning", "InputError", "RunError"]
__all__ += list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted([*__all__, "__version__"])
