import pytest


@pytest.fixture
def root(unprivileged, project):
    """A project in which each file holds its own name."""
    files = ["notes.txt", "best.pt", "data/a.txt", "data/deep/b.txt", "old/c"]
    project.write({f"project/{name}": name for name in files})
    return project.root / "project"
