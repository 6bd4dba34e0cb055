import logging
import os
from pathlib import Path

import pytest

from elpgv_dist.clusters.machine import one_library_thread

SHARED = Path(os.environ.get("ELPGV_SHARED", Path(__file__).resolve().parents[2] / "shared"))


@pytest.fixture(scope="session")
def require():
    """Skip a test that lacks something outside the project, or fail it in CI."""

    def check(present, reason):
        if not present:
            (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)

    return check


@pytest.fixture(scope="session")
def data(require):
    require((SHARED / "data").is_dir(), f"the real data sets are not in {SHARED / 'data'}")
    return SHARED / "data"


@pytest.fixture(scope="session")
def reference(require):
    require((SHARED / "reference").is_dir(), f"the peers' results are not in {SHARED / 'reference'}")
    return SHARED / "reference"


@pytest.fixture(scope="session")
def client():
    """Two real worker processes. The client is not the default one: enter `client.as_current()` to use it."""
    from distributed import Client, Nanny, SpecCluster

    from elpgv_dist.clusters.servers import QuietScheduler, QuietWorker

    # LocalCluster's scheduler serves HTTP on port 8787 even without a dashboard.
    scheduler = {"cls": QuietScheduler, "options": {"host": "127.0.0.1", "port": 0, "dashboard": False}}
    options = {"host": "127.0.0.1", "nthreads": 1, "memory_limit": 0.5, "dashboard": False, "worker_class": QuietWorker}
    workers = {number: {"cls": Nanny, "options": options} for number in range(2)}
    with (
        SpecCluster(workers, scheduler, silence_logs=logging.WARNING) as cluster,
        Client(cluster, set_as_default=False) as connected,
    ):
        connected.wait_for_workers(2)
        yield connected


@pytest.fixture(autouse=True)
def _one_library_thread(request):
    """As in a real run. BLAS's idle threads spin, which starves Dask's workers and the tests in other processes."""
    if {"methods", "mixed", "engine"}.isdisjoint(request.path.relative_to(request.config.rootpath).parts):
        yield
        return
    with one_library_thread():
        yield
