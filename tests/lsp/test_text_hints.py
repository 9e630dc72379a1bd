from pathlib import Path

from lsp.programs import CALLER, HELPER
from lsp.replay import by_keys

PROGRAMS = Path(__file__).parents[1] / "gradient_map/programs"  # their maps are checked against torch


async def _labels(editor, uri):
    return {line: hint.label for line, hint in (await editor.text_hints(uri)).items()}


async def test_a_backward_says_what_it_trains_and_a_stop_what_it_withholds(editor):
    uri = await editor.open("gan.py", (PROGRAMS / "gan.py").read_text())
    assert await _labels(editor, uri) == {
        16: "withholds penalty from G",
        19: "withholds d_loss from G",
        21: "trains D",
        27: "trains G",
    }
    assert "frozen D" in (await editor.text_hints(uri))[27].tooltip
    uri = await editor.open("vae.py", (PROGRAMS / "lightning_vae.py").read_text())
    assert await _labels(editor, uri) == {18: "trains vae"}


async def test_nothing_is_said_that_is_not_known(editor):
    text = """\
import torch

def train(model, optimizer, x):
    model(x).sum().backward()
    optimizer.step()

class Untrained(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(2, 2)

    def forward(self, x):
        return self.layer(x).sum()
"""
    assert await _labels(editor, await editor.open("library.py", text)) == {}
    uri = await editor.open("helper.py", HELPER)
    unstepped = await editor.open("train.py", CALLER.replace("    optimizer.step()\n", ""))
    assert await _labels(editor, unstepped) == {9: "reaches head"}
    assert list(await _labels(editor, uri)) == [2]


async def test_a_module_behind_code_that_cannot_be_read_is_not_left_out(editor):
    uri = await editor.open("train.py", CALLER)  # whose helper is missing
    assert await _labels(editor, uri) == {9: "trains head; may reach encode"}


async def test_hints_move_with_the_text_and_outlast_an_unfinished_line(editor):
    editor.write("helper.py", HELPER)
    uri = await editor.open("train.py", CALLER)
    assert await _labels(editor, uri) == {9: "trains head"}
    above, below = CALLER.split("\n    head(")
    for text in by_keys("\n    print(head, f(", above, f"\n    head({below}"):
        editor.type(uri, text)
        assert await _labels(editor, uri) == {10: "trains head"}, text
    editor.type(uri, CALLER.replace("rescale(encode(torch.rand(4, 2)))", "encode(torch.rand(4, 2))"))
    assert await _labels(editor, uri) == {9: "trains encode, head"}


async def test_a_closed_script_gives_the_hints_in_the_file_that_it_imports(editor):
    editor.write("train.py", CALLER)
    uri = await editor.open("helper.py", HELPER)
    await editor.until(lambda: editor.shown(uri))
    assert await _labels(editor, uri) == {2: "withholds a term from encode"}
    editor.type(uri, HELPER.replace(".detach()", ""))
    assert await _labels(editor, uri) == {}


async def test_they_lie_in_their_cells(editor):
    setup, body = CALLER.replace("from helper import rescale\n", "").split("\nfor ")
    *cells, loop = await editor.open_notebook("a.ipynb", [HELPER, setup, f"for {body}"])
    assert await _labels(editor, loop) == {3: "trains head"}
    assert [list(await _labels(editor, cell)) for cell in cells] == [[2], []]
