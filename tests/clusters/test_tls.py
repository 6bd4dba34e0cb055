import _ssl
import ctypes
import socket
import ssl

from elpgv_dist.clusters.tls import isolate_failures


def test_a_closed_connection_leaves_no_error_for_the_others(tmp_path, monkeypatch):
    monkeypatch.setattr(ssl, "OPENSSL_VERSION_INFO", (3, 4, 0))
    monkeypatch.setattr(ssl.SSLContext, "sslsocket_class", ssl.SSLSocket)
    openssl = ctypes.CDLL(getattr(_ssl, "__file__", None))
    isolate_failures()
    with ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).wrap_socket(socket.socket(), server_hostname="localhost"):
        openssl.BIO_new_file(bytes(tmp_path / "absent"), b"r")  # a system error, as a broken pipe is
        assert openssl.ERR_peek_error()
    assert not openssl.ERR_peek_error()


def test_an_openssl_without_the_fault_is_left_alone(monkeypatch):
    monkeypatch.setattr(ssl, "OPENSSL_VERSION_INFO", (3, 3, 2))
    monkeypatch.setattr(ssl.SSLContext, "sslsocket_class", ssl.SSLSocket)
    isolate_failures()
    assert ssl.SSLContext.sslsocket_class is ssl.SSLSocket
