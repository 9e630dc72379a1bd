import asyncio

import pytest
from lsprotocol import types

from lsp.harness import identifier
from lsp.replay import CASES, Typist, by_keys, by_lines, flashes

HEAD = """\
import torch

encode, head = torch.nn.Linear(2, 2), torch.nn.Linear(2, 1)
optimizer = torch.optim.SGD([*encode.parameters(), *head.parameters()], lr=0.1)

"""
FORWARD = "for _ in range(3):\n    h = encode(torch.rand(4, 2))\n"
BACKWARD = "    loss = head(h).sum()\n    loss.backward()\n"
UNCLEARED = BACKWARD + "    optimizer.step()"
STEP = "    optimizer.step()\n    optimizer.zero_grad()\n"
CORRECT = HEAD + FORWARD + BACKWARD + STEP
CUT = CORRECT.replace("2))\n", "2)).detach()\n")


@pytest.mark.parametrize(
    ("way", "name"),
    [
        (by_keys, "lookalikes/gradient-reversal-function.py"),
        (by_lines, "reports/home-made-checkpoint-redraws-dropout/ok.py"),
        (by_lines, "lookalikes/wgan-gp-with-create-graph.py"),
        (by_lines, "lookalikes/accumulation-with-short-final-window.py"),
    ],
)
def test_typing_a_correct_program_shows_nothing(tmp_path, way, name):
    found, shown = flashes(tmp_path, way((CASES / name).read_text()))
    assert found and not shown


@pytest.mark.parametrize("way", [by_keys, by_lines])
def test_nor_does_a_step_that_is_typed_above_other_code(tmp_path, way):
    above, below = HEAD + FORWARD, "\n    print(h.shape)\n"
    found, shown = flashes(tmp_path, way(BACKWARD + STEP, above, below), start=above + below)
    assert found and not shown


@pytest.mark.parametrize(
    ("above", "typed", "below"),
    [
        (HEAD + FORWARD.rstrip(), ".detach()", "\n" + BACKWARD + STEP),
        (HEAD + FORWARD.rstrip(), "\n    h = h.detach()", "\n" + BACKWARD + STEP),
    ],
)
def test_a_cut_in_finished_code_shows_with_its_last_key(tmp_path, above, typed, below):
    typist = Typist(tmp_path, CORRECT)
    *before, last = map(typist.put, by_keys(typed, above, below))
    assert not any(before)
    assert [rule for rule, _ in last] == ["graph-cut"]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (HEAD, HEAD + FORWARD + UNCLEARED),
        (CORRECT, CORRECT.replace("    optimizer.step()\n", "")),
        (CORRECT, CORRECT + "print(head.weight.data)\n"),
    ],
)
def test_a_fault_that_is_pasted_or_made_by_deleting_a_line_shows_at_once(tmp_path, before, after):
    typist = Typist(tmp_path, before)
    assert typist.put(after) == typist.found != set()


@pytest.mark.parametrize(
    "typed",
    ["\n    print(h.mean(), encode, head)", "\n    if encode(h).sum() > 0:\n        pass", " * (1 + 2)"],
)
def test_a_mark_stays_while_a_line_near_it_is_unfinished(tmp_path, typed):
    typist = Typist(tmp_path, CUT)
    marks, (above, below) = typist.found, CUT.split("\n" + BACKWARD)
    lost = 0
    for text in by_keys(typed, above, "\n" + BACKWARD + below):
        assert typist.put(text) == marks, text
        lost += not typist.found
    assert lost


def test_a_mark_goes_with_the_key_that_ends_its_repair(tmp_path):
    faulty = HEAD + FORWARD + UNCLEARED
    typist = Typist(tmp_path, faulty)
    marks = typist.found
    *before, last = map(typist.put, by_keys("\n    optimizer.zero_grad()", faulty))
    assert marks and all(shown == marks for shown in before) and not last


async def _write_half_a_loop(editor):
    uri = await editor.open("train.py", HEAD + FORWARD)
    for text in by_keys(UNCLEARED, HEAD + FORWARD):
        editor.type(uri, text)
        assert not await editor.diagnostics(uri)
    return uri


async def _is_marked(editor, uri):
    await editor.lenses(uri)  # a request is answered after the diagnostics
    return bool(editor.shown(uri))


async def test_what_was_held_back_shows_on_leaving_the_block_or_on_saving(editor):
    leavings = [
        lambda: editor.actions(uri, 1),
        lambda: editor.hover(uri, "encode, head"),
        lambda: editor.type(uri, editor.texts[uri].replace("0.1", "0.2")),
        lambda: editor.save(uri),
    ]
    for leave in leavings:
        uri = await _write_half_a_loop(editor)
        await editor.actions(uri, 10)
        await editor.hover(uri, "head(h)")
        autosave = types.WillSaveTextDocumentParams(identifier(uri), types.TextDocumentSaveReason.AfterDelay)
        editor.client.text_document_will_save(autosave)
        editor.save(uri)
        assert not await _is_marked(editor, uri)
        if asyncio.iscoroutine(request := leave()):
            await request
        assert await _is_marked(editor, uri)
        editor.close(uri)
        await editor.until(lambda: not editor.shown(uri))  # noqa: B023


async def test_an_editor_that_tells_nothing_gets_it_in_the_end(editor):
    uri = await editor.open("train.py", CORRECT)
    for text in by_keys(".data", HEAD + FORWARD.rstrip(), "\n" + BACKWARD + STEP):
        editor.type(uri, text)
        await editor.diagnostics(uri)
    await editor.until(lambda: editor.shown(uri))


async def test_a_cell_is_a_block(editor):
    _, loop, other = await editor.open_notebook("train.ipynb", [HEAD, FORWARD, ""])

    async def press(cell, key):
        lines = editor.texts[cell].split("\n")
        end = types.Position(len(lines) - 1, len(lines[-1]))
        editor.type_in_cell(cell, [types.TextEdit(types.Range(end, end), key)])
        await editor.diagnostics(cell)

    for key in UNCLEARED:
        await press(loop, key)
    assert not any(published.diagnostics for published in editor.history)
    await press(other, "x")
    assert await _is_marked(editor, loop)
