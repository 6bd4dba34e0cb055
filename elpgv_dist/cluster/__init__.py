"""Where parallel work runs: threads, local processes, SLURM or PBS. Knows no genetics."""

from elpgv_dist.cluster.opening import check_visible, open_runner

__all__ = ["check_visible", "open_runner"]
