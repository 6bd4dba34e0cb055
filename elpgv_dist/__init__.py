"""Genomic prediction with the ELPGV ensemble.

Names are imported on first use, so that the command line starts at once.
"""

from __future__ import annotations

import sys
from importlib import import_module
from types import ModuleType
from typing import Any

from elpgv_dist.errors import ConvergenceWarning, InputError, RunError

__version__ = "0.3.0"

_HOMES = {
    "CrossValidation": "workflows.outcomes",
    "Fit": "workflows.outcomes",
    "allele_scores": "workflows.allele_scores",
    "cluster": "cluster.launch",
    "combine": "workflows.combine",
    "convert": "workflows.convert",
    "cross_validate": "workflows.cross_validate",
    "export": "workflows.export",
    "fit": "workflows.fit",
    "kinship": "workflows.kinship",
    "load": "workflows.outcomes",
    "open_genotypes": "workflows.convert",
    "plan": "workflows.study",
    "predict": "workflows.predict",
    "qc": "workflows.qc",
    "simulate": "workflows.simulate",
}

__all__ = ["ConvergenceWarning", "InputError", "RunError"]
__all__ += list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted([*__all__, "__version__"])


class _CallableSubpackage(ModuleType):
    """`cluster`, `qc` and `simulate` each name both a subpackage and a function: calling one calls the other."""

    def __call__(self, *args: Any, **options: Any) -> Any:
        return __getattr__(self.__name__.rpartition(".")[2])(*args, **options)


class _Package(ModuleType):
    def __setattr__(self, name: str, value: object) -> None:
        # Importing a subpackage binds it here, where it would hide the function of the same name.
        if name in _HOMES and isinstance(value, ModuleType):
            value.__class__ = _CallableSubpackage
        super().__setattr__(name, value)


sys.modules[__name__].__class__ = _Package
