"""A run's warnings reach the user, its summary and its report."""

import logging
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from html import unescape
from threading import Barrier

import numpy as np

import elpgv_dist as ed
from elpgv_dist.errors import recorded_warnings
from tests.commands.herd import write_bed


def test_warnings_of_input_and_of_chains_are_in_the_summary_and_the_report(herd, tmp_path):
    options = {"traits": ["sick"], "methods": ["bayesb"], "iterations": 30, "hwe": 1e-6, "folds": 2}
    ed.cross_validate(herd.bed, herd.table, out=tmp_path, **options)
    first, second = ed.load(tmp_path).summary["warnings"]
    assert "cases and controls alike" in first and "bayesb was not stable" in second
    page = unescape((tmp_path / "report.html").read_text())
    assert first in page and second in page


def test_predict_records_its_warnings_and_a_clean_run_has_none(herd, fitted, tmp_path):
    calls = herd.calls[:4].copy()
    calls[0, 20:] = np.nan
    sparse = fitted[0].predict(write_bed(tmp_path / "new.bed", calls, herd.ids[:4], herd.markers))
    (warning,) = sparse.attrs["warnings"]
    assert warning.startswith("1 sample(s) have calls at under 75%")
    assert fitted[0].predict(herd.bed).attrs["warnings"] == []


def test_runs_in_two_threads_keep_their_own_warnings():
    both = Barrier(2, timeout=30)

    def run(name):
        with recorded_warnings() as warned:
            both.wait()
            logging.getLogger("elpgv_dist.test").warning(name)
            both.wait()
        return warned

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(run, "ab")) == [["a"], ["b"]]


def test_a_program_that_sets_up_no_logging_still_sees_warnings():
    program = (
        "import logging; from elpgv_dist.errors import recorded_warnings\n"
        "with recorded_warnings(): logging.getLogger('elpgv_dist.test').warning('doubtful')"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr == "doubtful\n"
