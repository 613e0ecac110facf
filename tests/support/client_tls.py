"""A certificate authority for clients, and a real TLS server that demands one of its certificates."""

import ipaddress
import json
import socket
import ssl
import threading
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import NameOID

PEM = serialization.Encoding.PEM
EMPTY_IRONIC = {"version": {"version": "1.99"}, "nodes": [], "drivers": [{"name": "redfish"}]}


class Authority:
    def __init__(self, name="Test CA"):
        self._name, self._key = name, ec.generate_private_key(ec.SECP256R1())
        self.certificate = self._sign(name, self._key, 365)

    def issue(self, name="ironyard", days=90, passphrase=None):
        """Return a certificate and its key as PEM text."""
        key = ec.generate_private_key(ec.SECP256R1())
        lock = serialization.BestAvailableEncryption(passphrase) if passphrase else serialization.NoEncryption()
        return self._sign(name, key, days), key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, lock).decode()

    def _sign(self, name, key, days):
        now, is_ca = datetime.now(UTC), key is self._key
        subject, issuer = (x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, each)]) for each in (name, self._name))
        usage = x509.KeyUsage(True, False, False, False, False, is_ca, is_ca, False, False)
        return (
            x509.CertificateBuilder(issuer, subject, key.public_key(), x509.random_serial_number())
            .not_valid_before(now - timedelta(days=10))
            .not_valid_after(now + timedelta(days=days))
            .add_extension(x509.BasicConstraints(ca=is_ca, path_length=None), critical=True)
            .add_extension(usage, critical=True)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
            .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()), False)
            .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False)
            .sign(self._key, hashes.SHA256())
            .public_bytes(PEM)
            .decode()
        )


class DemandingServer(ThreadingHTTPServer):
    """It answers as an Ironic with no nodes. `callers` has the certificate's name and the client port of each call."""

    daemon_threads = True

    def __init__(self, authority, directory):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.callers = f"https://127.0.0.1:{self.server_port}", []
        (pem := directory / "server.pem").write_text("".join(authority.issue("server")))
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._tls.load_cert_chain(pem)
        self._tls.load_verify_locations(cadata=authority.certificate)
        self._tls.verify_mode = ssl.CERT_REQUIRED
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def finish_request(self, request, address):
        with suppress(OSError), self._tls.wrap_socket(request.dup(), server_side=True) as secured:
            super().finish_request(secured, address)
        # Closing with unread data would reset the connection, perhaps before the client has read the TLS alert.
        with suppress(OSError):
            request.shutdown(socket.SHUT_WR)
            while request.recv(4096):
                pass

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def answer(self):
        self.rfile.read(int(self.headers.get("Content-Length") or 0))
        self.server.callers.append((self.connection.getpeercert()["subject"][0][0][1], self.client_address[1]))
        body = json.dumps(EMPTY_IRONIC).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_PUT = answer

    def log_message(self, *arguments):
        pass
