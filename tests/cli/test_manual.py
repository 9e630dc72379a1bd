"""The sample output in the manual is what the commands print."""

import re
from pathlib import Path

from probing import command

ROOT = Path(__file__).parents[2]
EXAMPLE = "docs/examples/span_picker.py"


def sample(page, first_word):
    return re.search(rf"^```\n({first_word}.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)[1]


def test_the_readme(project):
    project.write({EXAMPLE: (ROOT / EXAMPLE).read_text()})
    assert project.check().out.startswith(sample("README.md", "error"))


def test_getting_started(project):
    project.write({"span_picker.py": (ROOT / EXAMPLE).read_text()})
    assert project.check().out == sample("docs/getting-started.md", "error")
    assert command(project, "span_picker.py").stdout.endswith(
        sample("docs/getting-started.md", "span_picker")
    )
