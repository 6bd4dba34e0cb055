"""The cluster that the tests share."""

import psutil


def listening_ports():
    return {each.laddr.port for each in psutil.Process().net_connections() if each.status == psutil.CONN_LISTEN}


def test_the_shared_cluster_serves_no_http(client):
    assert 8787 not in listening_ports()
    for address, ports in client.run(listening_ports).items():
        assert ports == {int(address.rpartition(":")[2])}
