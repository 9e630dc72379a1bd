import os
import sys
import tempfile

import pytest

import privileges
from command import Project


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    """No test reads or fills the cache of the person who runs it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GRADSENSE_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture
def unprivileged(tmp_path, tmp_path_factory, monkeypatch):
    """The test and all that it starts run without root's rights, with an empty home folder and cache."""
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("GRADSENSE_CACHE_DIR", str(home / "gradsense"))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    if not privileges.is_root():
        yield
        return
    for folder in (tmp_path, home):
        os.chown(folder, privileges.NOBODY, privileges.NOBODY)
    if not privileges.can_read_anything():  # as in a container with Docker's defaults
        for folder in home.parents:
            if folder.name.startswith(("pytest-", "popen-")):
                folder.chmod(0o711)
    with privileges.as_nobody():
        for needed in (sys.executable, os.__file__, __file__, home, tempfile.gettempdir()):
            if not os.access(needed, os.R_OK):
                pytest.skip(f"only root can read {needed}, and this test does not run as root")
        yield
