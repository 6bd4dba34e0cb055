import _ssl
import ctypes
import socket
import ssl

from elpgv_dist.cluster.tls import isolate_failures


def test_a_closed_connection_leaves_no_error_for_the_others(tmp_path):
    openssl = ctypes.CDLL(getattr(_ssl, "__file__", None))
    isolate_failures()
    with ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).wrap_socket(socket.socket(), server_hostname="localhost"):
        openssl.BIO_new_file(bytes(tmp_path / "absent"), b"r")  # a system error, as a broken pipe is
        assert openssl.ERR_peek_error()
    assert not openssl.ERR_peek_error()
