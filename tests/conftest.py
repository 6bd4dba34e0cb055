import os
from pathlib import Path

import pytest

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
    from distributed import Client, LocalCluster

    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1"}
    with LocalCluster(**options) as cluster, Client(cluster, set_as_default=False) as connected:
        yield connected
