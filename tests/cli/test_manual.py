"""The sample output in the manual is what the commands print."""

import re
from pathlib import Path

from probing import command

ROOT = Path(__file__).parents[2]
EXAMPLE = "docs/examples/span_picker.py"


def samples(page, first_word):
    return re.findall(rf"^```\n({first_word}.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)


def sample(page, first_word):
    return samples(page, first_word)[0]


def test_the_readme(project):
    project.write({EXAMPLE: (ROOT / EXAMPLE).read_text()})
    assert project.check().out.startswith(sample("README.md", "error"))
    project.write({"autoencoder.py": (ROOT / "tests/editors/project/autoencoder.py").read_text()})
    assert project.run("map", "autoencoder.py").out == sample("README.md", "autoencoder")


def test_getting_started(project):
    project.write({"span_picker.py": (ROOT / EXAMPLE).read_text()})
    assert project.check().out == sample("docs/getting-started.md", "error")
    mapped, probed = samples("docs/getting-started.md", "span_picker")
    assert project.run("map", "span_picker.py").out == mapped
    assert command(project, "span_picker.py").stdout.endswith(probed)
