"""Where parallel work runs: threads, local processes, SLURM or PBS. Knows no genetics."""
