import os
import shutil
import subprocess

import pytest

from servers import Greeter, Web, serving


@pytest.fixture(autouse=True)
def only_loopback(unprivileged, monkeypatch, web):
    """Nothing here may find a real proxy, Hub or login."""
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith(("HF_", "MLFLOW_", "WANDB_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HF_ENDPOINT", web.url)
    monkeypatch.setenv("URL", web.url)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")


@pytest.fixture
def web():
    with serving(Web) as server:
        yield server


@pytest.fixture
def greeter(monkeypatch):
    with serving(Greeter) as server:
        monkeypatch.setenv("PORT", str(server.port))
        yield server


@pytest.fixture
def secure(tmp_path, monkeypatch):
    if not shutil.which("openssl"):
        pytest.skip("needs openssl to make a certificate")
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    command = "openssl req -x509 -nodes -newkey rsa:2048 -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*command.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    certificate.write_text(certificate.read_text() + key.read_text())
    with serving(Web, certificate=certificate) as server:
        monkeypatch.setenv("SECURE_URL", server.url)
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        yield server
