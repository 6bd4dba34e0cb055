"""Lets `python -m elpgv_dist.cli` stand in for `elpgv`."""

from elpgv_dist.cli import main

if __name__ == "__main__":
    main()
