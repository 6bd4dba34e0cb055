"""Quality control: filters on markers and samples, and thinning by linkage disequilibrium."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from elpgv_dist.qc.options import QcOptions

if TYPE_CHECKING:
    from elpgv_dist.qc.filters import QcResult, run_qc

__all__ = ["QcOptions", "QcResult", "run_qc"]


def __getattr__(name: str) -> Any:
    """Import the filters on first use, so that the command line can read the options without NumPy."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from elpgv_dist.qc import filters

    return getattr(filters, name)
