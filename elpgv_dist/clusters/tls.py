"""Keeps one broken TLS connection from breaking all the others on its thread.

With OpenSSL 3.4 or later, Python can leave a broken pipe in the thread's error queue, where the next read of a healthy
connection finds it (CPython issue 148594). Dask has all its connections on one thread, and drops some as a matter of
course.
"""

from __future__ import annotations

import ssl
from contextlib import suppress


class _ForgetfulSocket(ssl.SSLSocket):
    def close(self) -> None:
        """Dask closes a connection as soon as it fails."""
        super().close()
        # Python has no call that empties the queue, but does so when it refuses a list of ciphers.
        with suppress(ssl.SSLError):
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).set_ciphers("no such cipher")


def isolate_failures() -> None:
    """Apply this to the TLS connections that this process makes from now on, if its OpenSSL has the fault."""
    if ssl.OPENSSL_VERSION_INFO >= (3, 4):
        ssl.SSLContext.sslsocket_class = _ForgetfulSocket
