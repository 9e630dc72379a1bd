import random
import sys

import pytest
from lsprotocol import types

from gradsense.source.text import Source
from gradsense.workspace.workspace import Workspace
from lsp import harness
from lsp.harness import running_editor
from lsp.programs import CALLER, CUT, DATA_READ, HELPER

# However fast the machine: every edit gets a draft of the fewest roots, and a marked file takes for ever.
SERVER = """\
import os
from gradsense.lsp import file_checks, scheduler, server
from gradsense.pacing import checkpoint

def slowed(work):
    def slowly(world, path, *arguments, **options):
        assert "# faulty" not in world.source(path).text
        while "# slow" in world.source(path).text and not os.path.exists(path + ".go"):
            checkpoint()
        return work(world, path, *arguments, **options)
    return slowly

file_checks.inspect, file_checks.drafted = slowed(file_checks.inspect), slowed(file_checks.drafted)
file_checks._QUICK_SECONDS = file_checks._QUICK_SECONDS_PER_LINE = 0
scheduler.BUDGET = {budget}
server.serve()
"""
BLOCK = """
class Block{0}(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(2, 2)

    def forward(self, x):
        y = self.layer(x).exp()
        y = y + {0}
        return y
"""
LIBRARY = "import torch\n" + "".join(map(BLOCK.format, range(6)))


@pytest.fixture
def paced_editor(tmp_path, monkeypatch):
    def start(budget=1000):
        monkeypatch.setattr(harness, "SERVER", (sys.executable, "-P", "-c", SERVER.format(budget=budget)))
        return running_editor(tmp_path)

    return start


def _marks(diagnostics):
    return [(d.code, d.range.start.line + 1, d.message.split("\n")[0]) for d in diagnostics]


def _checked(folder, name, text):
    workspace, path = Workspace(), str(folder / name)
    workspace.open(Source(path, text))
    findings = workspace.check([path]).findings
    return [(f.rule, f.span.line, f.message) for f in findings if f.rule != "syntax-error"]


async def test_the_first_answer_is_right_about_the_edit_and_keeps_the_other_marks(paced_editor):
    async with paced_editor() as editor:
        text = LIBRARY.replace("y = y + 0", "y += 0")
        uri = await editor.open("blocks.py", text)
        edits = [
            ("y = y + 3", "y += 3", 2),
            ("import torch\n", "import torch\n\n", 2),
            ("y += 0", "y = y + 0", 1),
            ("y = y + 5", "y += 5", 2),
        ]
        for old, new, count in edits:
            editor.history.clear()
            editor.type(uri, text := text.replace(old, new))
            await editor.lenses(uri)
            expected = _checked(editor.folder, "blocks.py", text)
            assert len(expected) == count
            assert [_marks(published.diagnostics) for published in editor.history] == [expected]


async def test_after_any_edits_what_stands_is_what_a_check_finds(paced_editor):
    chance, lines = random.Random(0), (CUT + LIBRARY.replace("y = y + 2", "y += 2")).split("\n")
    pieces = [*lines, "        y = y.data", "        y += 1", "    x = f(", '"""', "@decorated", "else:"]
    async with paced_editor() as editor:
        uri = await editor.open("all.py", "\n".join(lines))
        for _ in range(8):
            edited = list(lines)
            for _ in range(4):
                at = chance.randrange(len(edited))
                edited[at : at + chance.randrange(2)] = chance.choices(pieces, k=chance.randrange(2))
                editor.type(uri, "\n".join(edited))
                if chance.random() < 0.7:
                    await editor.diagnostics(uri)
            editor.save(uri)
            await editor.lenses(uri)
            assert _marks(editor.shown(uri)) == _checked(editor.folder, "all.py", editor.texts[uri])


async def test_a_mark_from_an_open_caller_does_not_blink_during_a_draft(paced_editor):
    async with paced_editor() as editor:
        uri = await editor.open("helper.py", HELPER)
        await editor.open("train.py", CALLER)
        await editor.until(lambda: editor.shown(uri))
        editor.history.clear()
        editor.type(uri, f"import os\nimport sys\n{HELPER}")
        await editor.lenses(uri)
        assert [len(published.diagnostics) for published in editor.history] == [1]
        editor.type(uri, HELPER.replace(".detach()", ""))
        assert await editor.marked(uri) == []


async def test_a_slow_file_holds_up_no_other_and_yields_to_its_next_version(paced_editor):
    async with paced_editor() as editor:
        slow = editor.write("slow.py", DATA_READ + "# slow\n")
        editor.send_open(slow, DATA_READ + "# slow\n")
        uri = await editor.open("quick.py", DATA_READ)
        assert await editor.hover(uri, "weights.data")
        assert editor.shown(uri) and slow not in editor.published
        editor.type(slow, DATA_READ)
        assert await editor.marked(slow) == [4]


async def test_a_check_that_fails_leaves_no_request_waiting(paced_editor):
    async with paced_editor() as editor:
        uri = await editor.open("faulty.py", DATA_READ + "# faulty\n")
        assert not await editor.lenses(uri)
        await editor.until(lambda: any("not checked" in line.message for line in editor.client.log_messages))
        editor.type(uri, DATA_READ)
        await editor.until(lambda: editor.shown(uri))


async def test_a_file_that_passes_its_budget_says_so_until_it_is_done(paced_editor):
    async with paced_editor(budget=0.5) as editor:
        uri = await editor.open("slow.py", DATA_READ)
        await editor.until(lambda: [d.code for d in editor.shown(uri)] == ["data-attribute"])
        for text in (DATA_READ + "# slow\n", DATA_READ + "# slow still\n"):
            editor.type(uri, text)
            read, notice = await editor.diagnostics(uri)
            assert (read.code, notice.severity) == ("data-attribute", types.DiagnosticSeverity.Information)
            assert "partial" in notice.message
        assert not await editor.lenses(uri)
        editor.write("slow.py.go", "")
        await editor.until(lambda: len(editor.shown(uri)) == 1)
        assert await editor.action(uri, 4, "detach")


async def test_a_slow_file_that_is_just_opened_gets_the_findings_of_its_definitions(paced_editor):
    async with paced_editor(budget=0.5) as editor:
        uri = await editor.open("slow.py", LIBRARY.replace("y = y + 0", "y += 0") + "# slow\n")
        await editor.until(lambda: len(editor.shown(uri)) == 2)
        assert [d.code for d in editor.shown(uri)] == ["saved-tensor-overwritten", "partial-check"]
