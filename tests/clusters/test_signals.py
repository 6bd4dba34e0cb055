"""Signals at awkward moments. `scancel` sends two: one from SLURM, and one through the job's script."""

import signal
import subprocess
import sys

import pytest

BLOCKS = {
    "command": "from elpgv_dist.cli.console import console as block",
    "script": "from elpgv_dist.clusters.signals import exit_on_termination as block",
}
TWICE = """
def tasks():
    try:
        yield
    finally:
        signal.raise_signal(signal.SIGTERM)
        print("released")

with block():
    try:
        for _ in tasks():
            signal.raise_signal(signal.SIGTERM)
    finally:
        signal.raise_signal(signal.SIGHUP)
        print("cancelled")
"""
IN_DESTRUCTORS = """
class Future:
    def __del__(self):
        signal.raise_signal(signal.SIGTERM)

with block():
    try:
        Future(), Future()
        for _ in range(1000):
            time.sleep(0.01)
        print("ran to the end")
    finally:
        print("cancelled")
"""
AT_THE_END = """
with block(), contextlib.suppress(SystemExit):
    signal.raise_signal(signal.SIGHUP)
print("went on")
"""
AFTERWARDS = """
signal.signal(signal.SIGHUP, signal.SIG_IGN)
with contextlib.suppress(SystemExit), block():
    signal.raise_signal(signal.SIGTERM)
with block():
    signal.raise_signal(signal.SIGHUP)
    time.sleep(0.5)
print(signal.getsignal(signal.SIGTERM).name, signal.getsignal(signal.SIGHUP).name)
"""


@pytest.fixture(params=BLOCKS)
def run(request):
    def status_and_output(code):
        program = f"import contextlib, signal, time\n{BLOCKS[request.param]}\n{code}"
        ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
        return ended.returncode, ended.stdout.splitlines()

    return status_and_output


def test_further_signals_leave_the_clean_up_whole(run):
    assert run(TWICE) == (128 + signal.SIGTERM, ["released", "cancelled"])


def test_a_signal_that_lands_in_a_destructor_still_stops_the_run(run):
    assert run(IN_DESTRUCTORS) == (128 + signal.SIGTERM, ["cancelled"])


def test_a_signal_that_is_swallowed_as_the_block_ends_still_stops_the_script(run):
    assert run(AT_THE_END) == (128 + signal.SIGHUP, [])


def test_neither_an_earlier_stop_nor_an_ignored_hang_up_ends_a_run(run):
    assert run(AFTERWARDS) == (0, ["SIG_DFL SIG_IGN"])
