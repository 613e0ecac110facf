"""This module checks the PEM text of a TLS client certificate and its key. No message quotes the text."""

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes


def read_chain(pem: str) -> list[x509.Certificate]:
    """Return the client's certificate, followed by any intermediate ones."""
    try:
        return x509.load_pem_x509_certificates(pem.encode())
    except (ValueError, x509.InvalidVersion):
        raise ValueError("This is not a PEM certificate. Give its text, not a path.") from None


def read_key(pem: str, certificate: x509.Certificate) -> PrivateKeyTypes:
    """Return the private key, which must be that of the certificate."""
    try:
        key = serialization.load_pem_private_key(pem.encode(), None)
        matches = key.public_key() == certificate.public_key()
    except TypeError:
        raise ValueError("This key has a passphrase. `openssl pkey -in FILE` prints it without one.") from None
    except (ValueError, UnsupportedAlgorithm):
        raise ValueError("This is not a PEM private key. Give its text, not a path.") from None
    if not matches:
        raise ValueError("This is not the key of the client certificate. In a chain, the client's own comes first.")
    return key


def chain_text(chain: list[x509.Certificate]) -> str:
    return "".join(each.public_bytes(serialization.Encoding.PEM).decode() for each in chain)


def key_text(key: PrivateKeyTypes) -> str:
    plain = serialization.NoEncryption()
    return key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, plain).decode()
