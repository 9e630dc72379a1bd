"""The scorer itself, on a repository that the test makes."""

import subprocess
import sys
from pathlib import Path

from command import CUT

TESTS = Path(__file__).parents[1]


def commit(project, text):
    project.write({"clones/us/net/train.py": text})
    git = ["git", "-C", project.root / "clones/us/net", "-c", "user.name=n", "-c", "user.email=n@example.com"]
    for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message", "Train"]):
        subprocess.run([*git, *command], check=True, capture_output=True)
    return subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()


def scored(project, *options):
    places = ["--clones", project.root / "clones", "--tables", project.root]
    command = [sys.executable, "-m", "ecosystem", *places, *options]
    done = subprocess.run(command, cwd=TESTS, capture_output=True, text=True)
    return done.returncode, [" ".join(line.split()) for line in done.stdout.splitlines()]


def test_it_scores_compares_and_names_what_is_missing(project):
    bug, fix = commit(project, CUT), commit(project, CUT.replace("out.data", "out"))
    tables = {
        "repos.tsv": f"repo sha\nus/net {bug}\nus/absent {bug}",
        "findings.tsv": "repo path line rule verdict\nus/net train.py 9 graph-cut true",
        "history.tsv": "repo buggy_sha fix_sha path cause_lines scope decidable\n"
        f"us/net {bug} {fix} train.py 8-9 . source\nus/net {bug} {fix} train.py 2,4 . run",
        "plants.tsv": "repo sha scope path line kind start_col end_col prefix suffix\n"
        f"us/net {fix} . train.py 9 output-detached 11 14  .detach()",
    }
    project.write({name: text.replace(" ", "\t") for name, text in tables.items()})
    status, lines = scored(project, "--accept")
    assert {"graph-cut 1 0 0 0 0 100%", "source: 1 of 1", "run: 0 of 1", "output-detached: 1 of 1"} <= {
        *lines
    }
    assert status == 1
    assert "us/absent" in lines[-1]

    project.write({"findings.tsv": "repo\tpath\tline\trule\tverdict"})
    status, lines = scored(project, "precision us/net", "--accept")
    assert (status, lines[-1]) == (0, "precision us/net train.py:9 graph-cut: true -> unread")
    assert "plants us/net train.py:9 output-detached\tgraph-cut" in project.read("accepted.tsv")
