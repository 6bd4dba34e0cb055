import subprocess
import sys

import elpgv_dist as ed


def test_every_public_name_is_callable():
    assert all(callable(getattr(ed, name)) for name in ed.__all__)


def test_names_that_are_also_subpackages_serve_as_both():
    script = """
import elpgv_dist as ed, elpgv_dist.qc.options, elpgv_dist.cluster.threads, elpgv_dist.simulate.population
from elpgv_dist.qc import QcOptions
assert ed.qc.options.QcOptions is QcOptions and callable(ed.qc) and callable(ed.cluster)
assert len(ed.simulate(samples=20, variants=40).phenotypes) == 20
"""
    subprocess.run([sys.executable, "-c", script], check=True)
