"""The cache of compiled kernels."""

import os
import subprocess
import sys

KERNELS = """
from elpgv_dist.engine.jit import kernel

@kernel
def double(x):
    return 2 * x
"""
CALL = """
import sys, numpy, kernels
values = numpy.ones(3, sys.argv[1])
print(kernels.double(values).sum() == 6, len(kernels.double.stats.cache_hits))
"""


def together(folder, kinds, **variables):
    environment = {key: value for key, value in os.environ.items() if key != "NUMBA_CACHE_DIR"} | variables
    options = {"cwd": folder, "env": environment, "stdout": subprocess.PIPE, "text": True}
    processes = [subprocess.Popen([sys.executable, "-c", CALL, kind], **options) for kind in kinds]
    return [process.communicate()[0].strip() for process in processes]


def test_workers_that_start_together_and_other_processors_share_a_cache(tmp_path):
    (tmp_path / "kernels.py").write_text(KERNELS)
    kinds = ["f4", "i8", "f8"]
    assert together(tmp_path, kinds) == ["True 0"] * 3
    assert together(tmp_path, ["f4"], NUMBA_CPU_NAME="generic") == ["True 0"]
    assert together(tmp_path, kinds) == ["True 1"] * 3


def test_kernels_run_where_nothing_can_be_written(tmp_path):
    (tmp_path / "kernels.py").write_text(KERNELS)
    (tmp_path / "__pycache__").touch()  # a file in the folder's place stops even root
    assert together(tmp_path, ["f4"], XDG_CACHE_HOME=str(tmp_path / "__pycache__")) == ["True 0"]


def test_a_damaged_kernel_is_compiled_again_and_a_shared_folder_is_not_trusted(tmp_path):
    (tmp_path / "kernels.py").write_text(KERNELS)
    kinds = ["f4", "i8"]
    together(tmp_path, kinds)
    empty, zeroed = (tmp_path / "__pycache__").glob("*.nbc")
    empty.write_bytes(b"")
    zeroed.write_bytes(zeroed.read_bytes()[:1000] + bytes(100) + zeroed.read_bytes()[1100:])
    assert together(tmp_path, kinds) == ["True 0"] * 2
    assert together(tmp_path, ["f4"]) == ["True 1"]
    (tmp_path / "__pycache__").chmod(0o775)
    assert [together(tmp_path, ["f4"]) for _ in range(2)] == [["True 0"], ["True 1"]]
