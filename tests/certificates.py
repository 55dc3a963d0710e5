"""A throwaway certificate authority, for tests of TLS."""

from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


class Authority:
    """`ca` is the path of its own certificate."""

    def __init__(self, folder, name="ca"):
        self.folder, self.name = folder, x509.Name.from_rfc4514_string(f"CN={name}")
        self.key = ec.generate_private_key(ec.SECP256R1())
        signs = x509.KeyUsage(*[False] * 5, True, True, False, False)
        self.ca = self.sign(name, self.key, x509.BasicConstraints(True, None), signs)

    def issue(self, name, address="127.0.0.1", password=None):
        """The `certificate` and `key` of a `tls` section."""
        key, path = ec.generate_private_key(ec.SECP256R1()), self.folder / f"{name}.key"
        lock = serialization.NoEncryption()
        if password:
            lock = serialization.BestAvailableEncryption(password.encode())
        path.write_bytes(
            key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, lock)
        )
        names = x509.SubjectAlternativeName([x509.IPAddress(ip_address(address))])
        return {"certificate": self.sign(name, key, names), "key": str(path)}

    def sign(self, name, key, *extensions):
        now, day = datetime.now(UTC), timedelta(days=1)
        subject, serial = x509.Name.from_rfc4514_string(f"CN={name}"), x509.random_serial_number()
        builder = x509.CertificateBuilder(
            self.name, subject, key.public_key(), serial, now - day, now + day
        )
        for extension in (
            *extensions,
            x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(self.key.public_key()),
        ):
            builder = builder.add_extension(extension, isinstance(extension, x509.BasicConstraints))
        path = self.folder / f"{name}.pem"
        certificate = builder.sign(self.key, hashes.SHA256())
        path.write_bytes(certificate.public_bytes(serialization.Encoding.PEM))
        return str(path)
