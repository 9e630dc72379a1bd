import pytest
from pygls.exceptions import JsonRpcException

from lsp.harness import running_editor
from lsp.programs import CUT, DATA_READ


async def test_a_finding_can_be_suppressed(editor):
    uri = await editor.open("train.py", DATA_READ)
    [finding] = await editor.diagnostics(uri)
    await editor.choose(await editor.action(uri, 4, "Ignore"))
    assert editor.texts[uri] == DATA_READ.replace(".data)", f".data)  # gradsense: ignore[{finding.code}]")
    assert await editor.marked(uri) == []
    assert await editor.actions(uri, 4) == []


async def test_fix_all_applies_the_safe_fixes_only(editor):
    unsafe = CUT + "print(loss.data)\nprint(model.head.bias.data)\n"
    uri = await editor.open("train.py", unsafe)
    [fix_all] = await editor.actions(uri, only="source.fixAll")
    assert fix_all.kind == "source.fixAll.gradsense"
    await editor.choose(fix_all)
    assert editor.texts[uri] == CUT + "print(loss.detach())\nprint(model.head.bias.detach())\n"
    assert await editor.actions(uri, only="source.fixAll") == []


async def test_a_repair_says_that_it_is_unsafe_and_is_not_applied_by_auto_fix(editor):
    uri = await editor.open("train.py", CUT)
    repair = (await editor.actions(uri, 12))[0]
    assert repair.title.endswith("(unsafe)") and not repair.is_preferred
    await editor.choose(repair)
    assert editor.texts[uri] == CUT.replace(".data", "")


async def test_a_fix_is_refused_once_the_text_has_changed(editor):
    uri = await editor.open("train.py", DATA_READ)
    offered = await editor.action(uri, 4, "detach")
    editor.type(uri, "\n" + DATA_READ)
    with pytest.raises(JsonRpcException, match="has changed"):
        await editor.choose(offered)


async def test_a_request_right_behind_a_keystroke_is_about_the_new_text(editor):
    uri = await editor.open("train.py", DATA_READ)
    editor.type(uri, "\n\n" + DATA_READ)
    await editor.choose(await editor.action(uri, 6, "detach"))
    assert editor.texts[uri] == "\n\n" + DATA_READ.replace(".data", ".detach()")


async def test_without_a_plugin_probes_are_code_actions_but_never_ones_that_run_on_save(tmp_path):
    async with running_editor(tmp_path, options={}) as editor:
        uri = await editor.open("train.py", CUT)
        titles = [action.title for action in await editor.actions(uri, 5)]
        assert titles[:4] == [
            "Probe model Scorer",
            "Probe gradients",
            "Gradcheck Scorer",
            "Gradcheck this file",
        ]
        assert titles[4:] == ["Probe all models in this file", "Probe all models in this folder"]
        assert await editor.actions(uri, 5, only="source") == []
