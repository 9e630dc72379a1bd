"""The editor's variables reach a probe."""

SHOWING = "import os\nprint('saw', os.environ['DATA'], os.environ['MPLBACKEND'])\n"


async def test_a_change_of_variables_is_followed_and_ours_still_hold(editor):
    uri = await editor.open("train.py", SHOWING)
    for data in ("small", "large"):
        editor.client.set_configuration({"env": {"DATA": data, "MPLBACKEND": "TkAgg"}}, section="gradsense")
        await editor.probe(uri)
        assert any(f"saw {data} Agg" in entry.message for entry in editor.client.log_messages)
