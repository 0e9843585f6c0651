"""Keys and certificates, made by the openssl command for one run of the tests."""

import ssl
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path


def openssl(*arguments: str | Path, given: bytes = b"") -> bytes:
    return subprocess.run(
        ["openssl", *arguments], input=given, capture_output=True, check=True
    ).stdout


class RsaKey:
    def __init__(self, folder: Path) -> None:
        self.private = openssl("genpkey", "-algorithm", "RSA").decode()
        self._public = folder / "public.pem"
        openssl("pkey", "-pubout", "-out", self._public, given=self.private.encode())

    def signed(self, message: bytes, signature: bytes) -> bool:
        with tempfile.NamedTemporaryFile(buffering=0) as file:
            file.write(signature)
            check = ("-sha256", "-verify", self._public, "-signature", file.name)
            try:
                openssl("dgst", *check, given=message)
            except subprocess.CalledProcessError:
                return False
        return True


@dataclass
class Pair:
    certificate: Path
    key: Path


class Authority:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._issued: dict[str, Pair] = {}
        self._own = self._make(folder.name, "-addext", "basicConstraints=critical,CA:TRUE")
        self.certificate = self._own.certificate

    def _make(self, name: str, *options: str | Path) -> Pair:
        pair = Pair(self._folder / f"{name}.crt", self._folder / f"{name}.key")
        key = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes")
        files = ("-config", "/dev/null", "-keyout", pair.key, "-out", pair.certificate)
        openssl("req", "-x509", "-days", "2", "-subj", f"/CN={name}", *key, *files, *options)
        return pair

    def issue(self, name: str) -> Pair:
        """For a user, a host name or 127.0.0.1."""
        if name not in self._issued:
            names = f"subjectAltName={'IP' if name == '127.0.0.1' else 'DNS'}:{name}"
            signer = ("-CA", self._own.certificate, "-CAkey", self._own.key)
            self._issued[name] = self._make(name, "-addext", names, *signer)
        return self._issued[name]

    def server(self, name: str = "127.0.0.1") -> ssl.SSLContext:
        """Like an API server, it asks for a client's certificate but does not insist."""
        pair = self.issue(name)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(pair.certificate, pair.key)
        context.load_verify_locations(self.certificate)
        context.verify_mode = ssl.CERT_OPTIONAL
        return context
