"""This module creates a private CA for the Ironics, and a self-signed certificate such as BMCs come with."""

import ipaddress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import NameOID

from deploy.lab import loopback

CA_NAME = "Ironyard lab CA"


def ensure_certificates(directory: Path) -> None:
    if (directory / "bmc.crt").exists():  # written last
        return
    directory.mkdir(mode=0o700, exist_ok=True)
    ca_key, ironic_key, bmc_key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(3))
    # The CA's key is never saved, so trusting the CA vouches for nothing else.
    _write_certificate(directory / "ca.crt", CA_NAME, ca_key, CA_NAME, ca_key)
    _write_key(directory / "ironic.key", ironic_key)
    _write_certificate(directory / "ironic.crt", "Lab Ironic", ironic_key, CA_NAME, ca_key)
    _write_key(directory / "bmc.key", bmc_key)
    _write_certificate(directory / "bmc.crt", "Lab BMC", bmc_key, "Lab BMC", bmc_key)


def _write_key(path: Path, key: ec.EllipticCurvePrivateKey) -> None:
    path.write_bytes(
        key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )


def _write_certificate(
    path: Path, subject: str, key: ec.EllipticCurvePrivateKey, issuer: str, issuer_key: ec.EllipticCurvePrivateKey
) -> None:
    now = datetime.now(UTC)
    is_ca = subject == CA_NAME
    usage = x509.KeyUsage(
        digital_signature=True,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        key_cert_sign=is_ca,
        crl_sign=is_ca,
        encipher_only=False,
        decipher_only=False,
    )
    builder = (
        x509.CertificateBuilder()
        .subject_name(x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, subject)]))
        .issuer_name(x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, issuer)]))
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + timedelta(days=3650))
        .add_extension(x509.BasicConstraints(ca=is_ca, path_length=None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(issuer_key.public_key()), critical=False)
    )
    if not is_ca:
        addresses = [x509.IPAddress(ipaddress.ip_address(address)) for address in (loopback.IPV4, loopback.IPV6)]
        builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost"), *addresses]), False)
    path.write_bytes(builder.sign(issuer_key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM))
