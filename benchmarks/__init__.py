"""Benchmarks of speed, memory and accuracy; README.md lists the commands."""

import os

# These would hold every BLAS, ours and the peers', to an older processor's kernels. Child processes inherit the change.
for _name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(_name, None)
