"""What an editor shows after a probe: the map, old results, failures and their remedies."""

import html
import json
import re
import sys
from urllib.parse import unquote

import pytest
from lsprotocol import types
from pygls.exceptions import JsonRpcInvalidParams

from lsp.harness import capabilities_of_a_current_editor, running_editor
from lsp.programs import CALLER, CUT, HELPER, SATURATED

WORKBENCH = {"probeState": True, "panels": True, "input": True, "remembered": []}
BUTTONS = ["Show Log", "Choose Interpreter", "Enter Arguments"]
DEFINITION, TRAINING = SATURATED.rsplit("\n\n\n", 1)

TWO_LOSSES = """\
import json
import torch
from model import Scorer
from sizes import BATCH

model = Scorer()
optimizer = torch.optim.SGD(model.parameters(), lr=json.load(open("settings.json"))["rate"])
for _ in range(5):
    pixels = torch.randn(BATCH, 8)
    fit = (model(pixels * 1e9) - 1).square().mean()
    calm = model.head(model.encode(pixels).detach()).square().mean()  # <script>alert(1)</script>
    optimizer.zero_grad()
    (fit + 0.5 * calm).backward()
    optimizer.step()
"""
NEEDS_OPTIONS = """\
import argparse

parser = argparse.ArgumentParser()
parser.add_argument("--dataset", required=True, help="mnist | fake")
parser.add_argument("--epochs", type=int, required=True)
parser.add_argument("--rate", default=0.1)
options = parser.parse_args()
raise ValueError(f"[{options.dataset}](command:quit) {options.epochs}")
"""
WAITING = """\
import os, time, sizes
print("waiting", flush=True)
while not os.path.exists("go"):
    time.sleep(0.02)
"""
SHARED_LOOP = """\
import torch

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.a = torch.nn.Linear(2, 2)
        self.b = torch.nn.Linear(2, 2)
        self.c = torch.nn.Linear(2, 2)

    def forward(self, x):
        return self.d(self.c(self.b(self.a(x)).detach()))

def fit(learner):
    optimizer = torch.optim.SGD(learner.parameters(), lr=0.1)
    learner.d = torch.nn.Linear(2, 1)
    for _ in range(3):
        learner.zero_grad()
        learner(torch.randn(2, 2)).sum().backward()
        optimizer.step()
"""
FUSSY = """\
import argparse
from torch import nn

parser = argparse.ArgumentParser()
parser.add_argument("--data", required=True)
parser.add_argument("--features", type=int, default=1)
options = parser.parse_args()


class Fussy(nn.Module):
    def __init__(self, width):
        super().__init__()
        if str(width)[::-1] != "4321":
            raise RuntimeError("no such model")
        self.layer = nn.Linear(options.features, 1)

    def forward(self, x):
        return self.layer(x)
"""


def asking_editor(folder, options=WORKBENCH):
    capabilities = capabilities_of_a_current_editor(showMessage={}, showDocument={"support": True})
    return running_editor(folder, capabilities=capabilities, options=options)


def outline(nodes):
    return {node.label: outline(node.children) if node.children else node.description for node in nodes}


def links_of(page):
    """The place that each link leads to, by its text."""
    links = re.findall(r'<a href="command:gradsense\.reveal\?([^"]*)">(.*?)</a>', page)
    return {re.sub("<.*?>", "", text): json.loads(unquote(html.unescape(to)))[0] for to, text in links}


async def test_the_map_is_in_the_view_and_the_page_and_any_used_file_makes_it_old(tmp_path):
    async with asking_editor(tmp_path) as editor:
        model = await editor.open("model.py", DEFINITION)
        editor.write("sizes.py", "BATCH = 16\n")
        editor.write("settings.json", '{"rate": 0.1}')
        other = await editor.open("other.py", "")
        uri = await editor.open("train.py", TWO_LOSSES)
        state = await editor.probe(uri)
        view = outline(state.tree)
        assert list(view) == ["fit", "calm", "Modules"] and state.tree[1].description.startswith("x 0.5, ")
        assert view["fit"]["encode"] == "negligible" and float(view["fit"]["head"]) > 0
        assert view["calm"]["encode"] == "stopped at line 11"

        await editor.run("gradsense.showMap")
        [page] = editor.heard["page"]
        assert page.reveal and "default-src 'none'" in page.html and "<script" not in page.html
        assert "&lt;script&gt;" in page.html and "are old" not in page.html
        stop = links_of(page.html)["stopped"]
        assert (await editor.run("gradsense.locate", stop))["range"]["start"]["line"] == 10
        with pytest.raises(JsonRpcInvalidParams):
            await editor.run("gradsense.locate", {"path": 1})

        editor.type(other, "unused = 1\n")
        await editor.diagnostics(other)
        assert not editor.states[-1].outdated
        for name, text in (("sizes.py", "BATCH = 16\n"), ("settings.json", '{"rate": 0.1}')):
            editor.write(name, text.replace("1", "22"))
            await editor.until(lambda: editor.states[-1].outdated)
            editor.write(name, text)
            await editor.until(lambda: not editor.states[-1].outdated)
        [current] = editor.shown(model)

        editor.type(uri, "\n" + TWO_LOSSES.replace("1e9", "1").replace(").detach()", ").detach( )"))
        lens, *_ = await editor.lenses(uri)
        assert "before your edits" in lens.command.title and "before your edits" in editor.states[-1].summary
        [old] = editor.shown(model)
        assert (current.severity, old.severity) == (1, 3) and old.message.startswith("Before your edits: ")
        assert (await editor.hints(model))[8] == "old: zero gradient"
        assert "probe, before your edits: " in await editor.hover(model, "gate)")
        assert "are old" in editor.heard["page"][-1].html and not editor.heard["page"][-1].reveal
        assert (await editor.run("gradsense.locate", stop))["range"]["start"]["line"] == 11
        assert (await editor.action(model, 12, "train.py again")).command.command == lens.command.command

        editor.states.clear()
        await editor.run(lens.command.command, {"uri": other})  # as a menu passes what it was opened on
        state = await editor.probe_ended()
        assert (state.target, state.outdated) == ("train.py", False) and not editor.shown(model)
        assert "are old" not in editor.heard["page"][-1].html


async def test_a_missing_option_is_asked_for_and_remembered_for_its_script(tmp_path):
    async with asking_editor(tmp_path) as editor:
        uri = await editor.open("train.py", NEEDS_OPTIONS)
        editor.answers[:] = ["Show Log"]
        await editor.probe(uri)
        await editor.until(lambda: editor.heard["panel"])
        [offer], [mark] = editor.heard["offer"], editor.shown(uri)
        assert offer.message.startswith("the following arguments are required: --dataset, --epochs")
        assert [button.title for button in offer.actions] == BUTTONS
        assert mark.range.start.line == 6 and offer.message.startswith(mark.message)
        assert [action.title for action in await editor.actions(uri, 7)][1:] == BUTTONS

        editor.answers[:] = ["'open", "--dataset fake --epochs 7"]
        await editor.choose(await editor.action(uri, 7, "Enter Arguments"))
        await editor.until(lambda: editor.heard["offer"][1:])
        first, second = editor.heard["input"]
        assert first.value == "--dataset mnist --epochs 1" and "mnist | fake" in first.prompt
        assert second.value == "'open" and "closing quotation" in second.prompt
        assert editor.heard["offer"][-1].message.startswith("ValueError: [fake] (command:quit) 7")

        other = editor.write("other.py", "import sys; sys.exit(len(sys.argv) + 2)")
        await editor.run("gradsense.probe", {"uri": other})
        await editor.until(lambda: "exited with status 3" in editor.heard["offer"][-1].message)
        await editor.run("gradsense.probe", {"uri": uri, "ask": True})
        [again] = await editor.until(lambda: editor.heard["input"][2:])
        assert again.value == "--dataset fake --epochs 7"
        kept = [target._asdict() for target in editor.heard["remember"][-1].targets]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["other.py", "train.py"]

    async with asking_editor(tmp_path, WORKBENCH | {"remembered": kept}) as editor:
        await editor.probe(await editor.open("train.py", NEEDS_OPTIONS))
        assert "fake" in editor.shown(uri)[0].message


async def test_a_class_that_cannot_be_built_is_asked_about_and_all_models_can_be_probed(tmp_path):
    async with asking_editor(tmp_path) as editor:
        uri = await editor.open("model.py", FUSSY)
        editor.answers[:] = ["Enter Arguments", "--features 3", "Fussy(", "Fussy(1234)", ""]
        await editor.run("gradsense.probe", {"uri": uri, "model": "Fussy"})
        await editor.until(lambda: editor.states and "2 of 2" in editor.states[-1].summary)
        [offer] = editor.heard["offer"]
        assert offer.message.startswith("Cannot construct Fussy: ") and "--" not in offer.message
        assert editor.heard["input"][1].value.startswith("Fussy(width=")
        assert [13] in ([mark.range.start.line for mark in sent.diagnostics] for sent in editor.history)

        editor.answers[:] = ["--features 3"]
        await editor.run("gradsense.enterArguments")
        await editor.until(lambda: editor.heard["input"][5:])
        assert [question.value for question in editor.heard["input"][4:]] == ["--features 3", "Fussy(1234)"]

        editor.type(uri, FUSSY + "\n\n" + CUT.rsplit("\n\n\n", 1)[0])  # and not saved
        editor.states.clear()
        await editor.run("gradsense.probeModels", {"uri": uri})
        state = await editor.probe_ended()
        assert state.summary == "1 finding, 2 of 2 classes ran"
        assert {node.label: node.tone for node in state.tree} == {"Fussy": "good", "Scorer": "bad"}
        assert re.match(r"ran as Fussy\(1234\) on torch\.\w+\(\d+, 3\)", state.tree[0].description)
        [cut] = await editor.diagnostics(uri)
        assert "tried as `Scorer()`" in cut.message and "--" not in cut.message


async def test_a_probe_of_a_folder_asks_about_the_class_that_it_cannot_build(tmp_path):
    async with asking_editor(tmp_path) as editor:
        uri = await editor.open("model.py", FUSSY.replace("required=True", "default=0"))
        editor.answers[:] = ["Enter Arguments", "Fussy(1234)", ""]
        await editor.run("gradsense.probeModels", {"uri": tmp_path.as_uri()})
        await editor.until(lambda: editor.states and editor.states[-1].summary == "1 of 1 classes ran")
        assert editor.heard["offer"][0].message.startswith("Cannot construct Fussy: ")
        assert editor.heard["input"][0].prompt.startswith("How to build Fussy")
        assert [9] in ([mark.range.start.line for mark in sent.diagnostics] for sent in editor.history)
        assert not editor.shown(uri)


async def test_a_plain_editor_gets_the_gradcheck_the_map_the_log_and_an_interpreter(tmp_path):
    async with asking_editor(tmp_path, {"input": True}) as editor:
        uri = await editor.open("train.py", SATURATED.replace(" * 65535", ""))
        editor.client.set_configuration({"python": "missing"}, section="gradsense")
        editor.answers[:] = ["Choose Interpreter", sys.executable]
        await editor.choose(await editor.action(uri, 1, "Gradcheck this file"))
        await editor.until(lambda: editor.messages)
        assert editor.heard["offer"][0].message.startswith("missing is neither a Python")
        assert "agrees with finite differences" in editor.messages[0]

        for title in ("gradient map", "log"):
            await editor.choose(await editor.action(uri, 1, title))
        drawn, log = await editor.until(lambda: editor.heard["document"][1:] and editor.heard["document"])
        assert re.search(r"train.py:22:\s+backward", drawn.read_text())
        assert "tensor(" in log.read_text()
        editor.type(uri, SATURATED)
        await editor.until(lambda: drawn.read_text().startswith("These results are old"))
    assert not drawn.exists()


async def test_a_fix_is_verified_with_a_program_that_runs_its_file(editor):
    await editor.probe(await editor.open("unrelated.py", "print()"))
    alone = await editor.open("model.py", CUT.rsplit("\n\n\n", 1)[0])
    assert (await editor.action(alone, 12, "Verify")).title.endswith("(runs Scorer)")

    editor.write("train.py", CALLER)
    helper = await editor.open("helper.py", HELPER)
    await editor.until(lambda: editor.shown(helper))
    verify = await editor.action(helper, 2, "Verify")
    assert verify.title.endswith("(runs train.py)")
    editor.states.clear()
    await editor.choose(verify)
    assert (await editor.probe_ended()).target == "train.py" and "detach" not in editor.texts[helper]

    editor.type(helper, HELPER)  # undo
    await editor.until(lambda: editor.states[-1].outdated)


async def test_a_file_that_is_saved_during_the_run_makes_it_old(editor):
    editor.write("sizes.py", "BATCH = 1\n")
    await editor.run("gradsense.probe", {"uri": editor.write("train.py", WAITING)})
    await editor.until(lambda: any(logged.message == "waiting" for logged in editor.client.log_messages))
    editor.write("sizes.py", "BATCH = 22\n")
    editor.write("go", "")
    assert (await editor.probe_ended()).outdated


async def test_a_change_of_the_configuration_makes_a_failure_old(editor):
    editor.write("pyproject.toml", "[tool.gradsense\n")
    uri = await editor.open("scripts/train.py", "print()\n")
    for name in ("pyproject.toml", "scripts/pyproject.toml"):  # one that is mended, and one that is new
        assert not (await editor.probe(uri)).outdated
        editor.write(name, "[tool.gradsense.probe]\nsteps = 0.5\n")
        await editor.until(lambda: editor.states[-1].outdated)


async def test_a_folder_without_models_says_so(editor):
    editor.write("notes/plain.py", "x = 1\n")
    await editor.run("gradsense.probeModels", {"uri": (editor.folder / "notes").as_uri()})
    assert (await editor.probe_ended()).target == "the models in notes"
    assert "found no module class in notes" in (await editor.until(lambda: editor.messages))[0]


async def test_nothing_is_asked_or_run_in_an_untrusted_workspace(tmp_path):
    async with asking_editor(tmp_path, WORKBENCH | {"trusted": False}) as editor:
        uri = await editor.open("train.py", SATURATED)
        await editor.run("gradsense.probe", {"uri": uri, "ask": True})
        await editor.run("gradsense.probe", {"uri": uri, "gradcheck": True})
        await editor.run("gradsense.probeModels", {"uri": uri})
        await editor.run("gradsense.probeAgain")
        assert ["trusted" in message for message in editor.messages] == [True, True, True, False]
        assert not editor.heard["input"] and not editor.states


async def test_a_loop_that_a_framework_or_a_decorator_hides_has_a_lens(editor):
    guard = 'if __name__ == "__main__":\n    main()\n'
    scripts = {
        "import lightning as L\nfrom lit import Lit\nL.Trainer().fit(Lit())\n": [3],
        f"import lightning as L\ndef main():\n    L.Trainer().fit(make())\n{guard}": [4],
        "from lightning.pytorch.cli import LightningCLI\ndef main():\n    LightningCLI()\nmain()\n": [4],
        "from transformers import Trainer\ntrainer = Trainer(model)\ntrainer.train()\n": [3],
        f"import fire\ndef train(loss):\n    loss.backward()\n{guard.replace('main()', 'fire.Fire()')}": [4],
        "import lightning as L, torch\nclass A(L.LightningModule):\n    def training_step(self, x): ...\n": [
            2
        ],
        "import lightning as L\ndef run(model):\n    L.Trainer().fit(model)\n": [],
        f"import sklearn\ndef main():\n    sklearn.svm.SVC().fit(x)\n{guard}": [],
    }
    for number, (text, lines) in enumerate(scripts.items()):
        lenses = await editor.lenses(await editor.open(f"script{number}.py", text))
        assert [lens.range.start.line + 1 for lens in lenses] == lines, text


async def test_a_layer_is_counted_once_however_many_scripts_name_it(editor):
    model = await editor.open("model.py", CUT.rsplit("\n\n\n", 1)[0])
    for name in ("model", "net"):
        await editor.open(
            f"train_{name}.py", "import torch\nfrom model import Scorer\n" + TRAINING.replace("model", name)
        )
    [cut] = await editor.diagnostics(model)
    assert cut.severity == types.DiagnosticSeverity.Error
    assert cut.message.startswith("`self.encode` will never train")


async def test_scripts_that_share_a_backward_count_a_layer_once_too(editor):
    shared = await editor.open("shared.py", SHARED_LOOP)
    for name in ("model", "net"):
        await editor.open(
            f"{name}.py", f"import torch\nfrom shared import Net, fit\n{name} = Net()\nfit({name})\n"
        )
    await editor.lenses(shared)
    assert {mark.code: mark.message.split(" will ")[0] for mark in editor.shown(shared)} == {
        "graph-cut": "`model.a` and `model.b`",
        "unoptimized-parameters": "`learner.d`",
    }
