"""What stands in front of a production Temporal: TLS, client certificates and API keys. The real server is behind."""

import os
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from deploy.embedded.ports import free_port

# Read on import. Tests start subprocesses, and spoil handshakes on purpose.
os.environ |= {"GRPC_ENABLE_FORK_SUPPORT": "0", "GRPC_VERBOSITY": "NONE"}
import grpc

SERVER_NAME = "temporal.test"
API_KEY = "marker-api-key"


def write_certificates(directory):
    """NAME.crt and NAME.key for "ca", its "server", "client" and "expired", and a self-signed "stranger"."""
    now, keys, pem = datetime.now(UTC), {}, serialization.Encoding.PEM
    for name in ("ca", "server", "client", "expired", "stranger"):
        key = keys[name] = ec.generate_private_key(ec.SECP256R1())
        issuer = "stranger" if name == "stranger" else "ca"
        names = [x509.Name.from_rfc4514_string(f"CN={each}") for each in (issuer, name)]
        dates = now - timedelta(days=2), now + timedelta(days=-1 if name == "expired" else 1)
        signed = (
            x509.CertificateBuilder(*names, key.public_key(), x509.random_serial_number(), *dates)
            .add_extension(x509.BasicConstraints(ca=name == issuer, path_length=None), critical=True)
            .add_extension(x509.SubjectAlternativeName([x509.DNSName(SERVER_NAME)]), critical=False)
            .sign(keys[issuer], hashes.SHA256())
        )
        (directory / f"{name}.crt").write_bytes(signed.public_bytes(pem))
        private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        (directory / f"{name}.key").write_bytes(private)


class Gate(grpc.GenericRpcHandler):
    """`calls` has each method and its Authorization header. A method with a word of `denied` in it is refused."""

    def __init__(self, upstream, certificates):
        self.calls, self.denied, self.api_key = [], [], API_KEY
        self._upstream = grpc.insecure_channel(upstream, [("grpc.enable_http_proxy", 0)])
        self._server = grpc.server(ThreadPoolExecutor(32), [self])
        self.address, self.expired_address = (self._listen(certificates, name) for name in ("server", "expired"))
        self._server.start()

    def _listen(self, certificates, name):
        key, chain, ca = ((certificates / file).read_bytes() for file in (f"{name}.key", f"{name}.crt", "ca.crt"))
        address = f"127.0.0.1:{free_port()}"
        self._server.add_secure_port(address, grpc.ssl_server_credentials([(key, chain)], ca, True))
        return address

    def close(self):
        self._server.stop(0)
        self._upstream.close()

    def service(self, call):
        def relay(request, context):
            authorization = dict(call.invocation_metadata).get("authorization")
            self.calls.append((call.method.rpartition("/")[2], authorization))
            if authorization != f"Bearer {self.api_key}":
                context.abort(grpc.StatusCode.UNAUTHENTICATED, "Request unauthorized.")
            if any(word in call.method for word in self.denied):
                context.abort(grpc.StatusCode.PERMISSION_DENIED, "Request unauthorized.")
            answer = self._upstream.unary_unary(call.method).future(request, min(context.time_remaining(), 90))
            context.add_callback(answer.cancel)
            try:
                return answer.result()
            except grpc.RpcError as error:
                context.abort(error.code(), error.details())
            except grpc.FutureCancelledError:
                context.abort(grpc.StatusCode.CANCELLED, "The client has gone.")

        return grpc.unary_unary_rpc_method_handler(relay)
