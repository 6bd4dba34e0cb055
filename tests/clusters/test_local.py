"""The clusters that we start on this machine."""

import os
import signal
import socket
import ssl
import stat
import tempfile
import time
from contextlib import suppress
from functools import partial
from urllib.parse import urlsplit
from urllib.request import ProxyHandler, build_opener

import numpy as np
import psutil
import pytest
from distributed import Client, Security

from elpgv_dist.clusters import opening, servers
from elpgv_dist.clusters.client import ClientRunner
from elpgv_dist.clusters.launch import cluster
from elpgv_dist.clusters.opening import check_visible
from elpgv_dist.clusters.runner import WorkerLost
from elpgv_dist.clusters.threads import ThreadRunner
from elpgv_dist.errors import RunError


def listening(*processes):
    sockets = [entry for process in processes for entry in process.net_connections() if entry.status == "LISTEN"]
    return {tuple(entry.laddr) for entry in sockets}


def endpoint(address):
    parts = urlsplit(address)
    assert parts.scheme == "tls"
    return parts.hostname, parts.port


def die_once(flag, how):
    with suppress(FileExistsError):
        flag.touch(exist_ok=False)
        how()
    return "redone"


def overeat():
    held = np.ones(150_000_000)
    time.sleep(60)
    return held.sum()


def test_only_tls_ports_listen_and_nothing_is_left(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    me = psutil.Process()
    ports, children = listening(me), set(me.children(recursive=True))
    with cluster("local", workers=1, memory="1GB") as client:
        ((address, worker),) = client.scheduler_info()["workers"].items()
        started = set(me.children(recursive=True)) - children
        expected = {endpoint(client.scheduler.address), endpoint(address), endpoint(worker["nanny"])}
        assert listening(me, *started) - ports == expected
        assert {host for host, _ in expected} == {"127.0.0.1"}
        (key,) = tmp_path.glob("*/key.pem")
        assert [stat.S_IMODE(path.stat().st_mode) for path in (key, key.parent)] == [0o600, 0o700]
        assert 300_000_000 < ClientRunner(client).memory < 0.8 * 10**9 - 300_000_000
    assert list(tmp_path.iterdir()) == []
    assert not psutil.wait_procs(started, timeout=30)[1] or all(
        p.status() == "zombie" for p in started if p.is_running()
    )


def test_killed_workers_are_replaced_and_their_tasks_redone(tmp_path):
    with cluster("local", workers=1, memory="700MB") as client:
        runner = ClientRunner(client)
        assert list(runner.run("greedy", [partial(die_once, tmp_path / "flag", overeat)])) == [(0, "redone")]
        (owner,) = runner.owners()
        with pytest.raises(WorkerLost):
            runner.step({owner: lambda: os.kill(os.getpid(), signal.SIGKILL)})
        assert owner not in runner.owners()


def test_a_client_without_the_keys_is_refused(tmp_path):
    with servers.serve(tmp_path, {"host": "127.0.0.1"}) as client:
        address = client.scheduler.address
        for other, security in [(address, Security.temporary()), (address.replace("tls", "tcp"), None)]:
            with pytest.raises(OSError, match=r"Timed out|certificate|closed"):
                Client(other, security=security, timeout=1, set_as_default=False)
        # This one trusts any server, so only the server can be the one to refuse.
        trusting = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        trusting.check_hostname, trusting.verify_mode = False, ssl.CERT_NONE
        received = b""
        with suppress(ssl.SSLError, ConnectionError), trusting.wrap_socket(socket.socket()) as connection:
            connection.connect(endpoint(address))
            received = connection.recv(1)
        assert received == b""
        assert client.nthreads() == {}


def test_a_dashboard_that_is_asked_for_is_on_loopback(tmp_path):
    before = listening(psutil.Process())
    with servers.serve(tmp_path, {"host": "127.0.0.1"}, dashboard_port=0) as client:
        ((host, port),) = listening(psutil.Process()) - before - {endpoint(client.scheduler.address)}
        assert host == "127.0.0.1"
        with build_opener(ProxyHandler({})).open(f"http://{host}:{port}/health") as page:
            assert page.read() == b"ok"


def test_a_folder_that_workers_cannot_see_is_named(tmp_path, monkeypatch):
    class Elsewhere(ThreadRunner):
        def step(self, calls):
            folder.rename(tmp_path / "hidden")
            try:
                return super().step(calls)
            finally:
                (tmp_path / "hidden").rename(folder)

    folder = tmp_path / "work"
    folder.mkdir()
    monkeypatch.setattr(opening, "FILE_SYSTEM_LAG_SECONDS", 0.1)
    with pytest.raises(RunError, match="work is not visible to the worker"):
        check_visible(Elsewhere(), folder)
