"""Certificates for one test run, made with the openssl command."""

import ssl
import subprocess


class Authority:
    def __init__(self, folder, name):
        self._folder = folder
        self.certificate, self._key = self._make(
            name, f"/CN={name}", "-addext", "keyUsage=keyCertSign"
        )

    def issue(self, name, host="IP:127.0.0.1"):
        """The files of a certificate and its key, good for a server at `host` or a user `name`."""
        return self._make(
            name,
            f"/CN={name}",
            *("-CA", self.certificate, "-CAkey", self._key),
            *("-addext", "basicConstraints=CA:FALSE", "-addext", f"subjectAltName={host}"),
        )

    def _make(self, name, subject, *options):
        certificate, key = self._folder / f"{name}.crt", self._folder / f"{name}.key"
        command = ["openssl", "req", "-x509", "-nodes", "-days", "2", "-subj", subject]
        command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
        command += ["-out", certificate, "-keyout", key, *options]
        subprocess.run(command, check=True, capture_output=True)
        return certificate, key


def server_context(certificate, key):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    return context
