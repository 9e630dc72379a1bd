"""The editor's rows of the benchmark, timed at the client: `PYTHONPATH=tests python -m bench.editor`.

With `--cpu`, keystrokes and openings are timed by the server's processor time.
"""

import ast
import asyncio
import gc
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import textwrap
import time
from itertools import cycle, islice
from pathlib import Path

from lsp.harness import running_editor
from lsp.programs import CUT, SATURATED, SLOW

CASES = Path(__file__).parents[1] / "cases/families"
LIBRARIES = Path(__file__).parents[2] / ".cache/bench/libraries"
FORWARD = re.compile(r"^    def forward\(.*\n(?:(?!    def ).*\n)*?(?=        return )", re.MULTILINE)
IN_FORWARD = "        x = x + 0.5 * self.drop(x).mean(dim=1)"
# Most of the time, a line that is being typed does not parse.
TYPED = "    penalty = 0.01 * sum(p.square().sum() for p in model.parameters())"
BUSY = "import torch\n\nwhile True:\n    torch.rand(64, 64).sum()\n"
SECONDS_BETWEEN_KEYS = 0.05


def measure():
    """Rows of what was measured, the result, and its target."""
    with tempfile.TemporaryDirectory() as folder:
        return asyncio.run(_rows(Path(folder)))


def program(lines, part=None):
    """One training loop, then the models and helpers of the cases, as in a long file of a real project."""
    text = CUT
    for path in cycle(sorted(CASES.glob("*/ok.py"))):
        if text.count("\n") >= lines:
            return text
        text += (part or _definitions)(path.read_text())
    raise FileNotFoundError(CASES)


def _definitions(case):
    kinds = (ast.Import, ast.ImportFrom, ast.ClassDef, ast.FunctionDef)
    return "".join(f"\n{ast.unparse(node)}\n" for node in ast.parse(case).body if isinstance(node, kinds))


def _whole_experiment(case):
    return "\n\ndef experiment():\n" + textwrap.indent(case, "    ")


async def _rows(folder):
    small, large = program(1_000), program(10_000)
    starts = [await _start(folder, small) for _ in range(5)]
    rows = [("server start to first diagnostics, 1,000 lines", _ms(statistics.median(starts)), "under 1 s")]
    async with running_editor(folder) as editor:
        uri = await editor.open("small.py", small)
        rows.append(("keystroke, 1,000 lines, p95", await _typing(editor, uri, 140), "under 50 ms"))
        rows.append(("code action, p95", await _asking(lambda: editor.actions(uri, 12)), "under 20 ms"))
        rows.append(("hover, p95", await _asking(lambda: editor.hover(uri, "loss.backward")), "under 20 ms"))
        await editor.run("gradsense.probe", {"uri": editor.write("busy.py", BUSY)})
        rows.append(("keystroke during a probe, p95", await _typing(editor, uri, 140), "under 50 ms"))
        assert editor.states[-1].running, editor.messages
    async with running_editor(folder) as editor:
        uri = await editor.open("dense.py", program(1_000, _whole_experiment))
        rows.append(
            ("keystroke, 1,000 lines of training loops, p95", await _typing(editor, uri, 70), "under 50 ms")
        )
    async with running_editor(folder) as editor:
        uri = await editor.open("large.py", large)
        rows.append(("keystroke, 10,000 lines, p95", await _typing(editor, uri, 40), "under 300 ms"))
    rows += await _real_rows(folder / "real")
    rows.append(await _beside_a_slow_file(folder))
    async with running_editor(folder) as editor:
        rows.append(
            ("server memory, after 500 and 10,000 edits", await _memory(editor), "under 150 MB, flat")
        )
    async with running_editor(folder) as editor:
        rows.append(("first finding of a probe, warm spare", await _warm_probes(editor), "under 300 ms"))
    return rows


async def _real_rows(folder):
    for package in ("timm", "diffusers"):
        shutil.copytree(LIBRARIES / package, folder / package)
    models = {
        path.relative_to(folder): text
        for path in sorted(folder.glob("*/models/**/*.py"))
        if FORWARD.search(text := path.read_text())
    }
    first, whole = [], []
    async with running_editor(folder) as editor:
        for name in [name for name, text in models.items() if 900 <= text.count("\n") <= 1_100]:
            await _type_in_forward(editor, name, models[name], 1, first, whole)
    rows = [
        ("keystroke, real models of 1,000 lines, p95", _p95(first), "under 50 ms"),
        ("  the same, to the complete answer", _p95(whole), ""),
    ]
    for package in ("timm/models", "diffusers/models/transformers"):
        text, first, whole = (
            _joined([models[name] for name in models if name.parent == Path(package)]),
            [],
            [],
        )
        async with running_editor(folder) as editor:
            await _type_in_forward(editor, f"{package}/joined.py", text, 4, first, whole)
        floor = _seconds_to_parse(text)
        label = f"keystroke, {len(text.splitlines()):,} lines of {package.partition('/')[0]}, p95"
        ratio = statistics.quantiles(first, n=20)[-1] / floor
        rows.append((label, f"{_p95(first)}, {ratio:.1f}x ast.parse", "at most 3x"))
        rows.append(("  the same, to the complete answer", _p95(whole), ""))
    # Copies of one file, so that a hundred are ten times the work of ten.
    text = models[Path("timm/models/convmixer.py")]
    few, many = [await _opening(folder, text, count) for count in (10, 100)]
    return [*rows, ("opening 100 files, against 10", f"{many / few:.1f}x ({_ms(many)})", "at most 12x")]


def _joined(texts, lines=8_400):
    joined = ""
    for text in texts:
        if joined.count("\n") + text.count("\n") <= lines:
            joined += text.replace("from __future__ import annotations", "")
    return joined


def _seconds_to_parse(text):
    gc.disable()
    seconds = []
    for _ in range(5):
        started = time.perf_counter()
        tree = ast.parse(text)
        seconds.append(time.perf_counter() - started)
        del tree
    gc.enable()
    return min(seconds)


async def _type_in_forward(editor, name, text, places, first, whole):
    """Types a line into some `forward` methods. Adds the seconds to each key's first and complete answer."""
    uri = await editor.open(name, text)
    await editor.lenses(uri)
    ends = [match.end() for match in FORWARD.finditer(text)]
    for at in (ends[len(ends) * (2 * place + 1) // (2 * places)] for place in range(places)):
        for length in range(8, len(IN_FORWARD) + 1):
            await asyncio.sleep(SECONDS_BETWEEN_KEYS)
            started = _now(editor)
            editor.type(uri, f"{text[:at]}{IN_FORWARD[:length]}\n{text[at:]}")
            await editor.diagnostics(uri)
            first.append(_now(editor) - started)
            if length % 8 == 0:  # a pause
                await editor.lenses(uri)  # which waits for the complete answer
                whole.append(_now(editor) - started)
    editor.close(uri)


async def _opening(folder, text, count):
    """One after the other, once the server has read what they import."""
    async with running_editor(folder) as editor:
        uris = [editor.write(f"timm/models/copy_{number}.py", text) for number in range(count + 1)]
        await editor.open_uri(uris[0], text)
        started = _now(editor)
        for uri in uris[1:]:
            await editor.open_uri(uri, text)
        return _now(editor) - started


async def _beside_a_slow_file(folder):
    async with running_editor(folder) as editor:
        uri = await editor.open("small.py", CUT)
        editor.send_open(editor.write("slow.py", SLOW), SLOW)
        return "keystroke beside a file of 900 elifs, p95", await _typing(editor, uri, 40), "under 50 ms"


def _now(editor):
    """The server's processor time, which a busy machine disturbs less, needs Linux."""
    return time.clock_gettime(~editor.process.pid << 3 | 2) if "--cpu" in sys.argv else time.perf_counter()


async def _start(folder, text):
    started = time.perf_counter()
    async with running_editor(folder) as editor:
        assert await editor.marked(await editor.open("small.py", text))
        return time.perf_counter() - started


def _keystrokes(text, count):
    """The text after each key, as a line is typed into the first training loop again and again."""
    at = text.index("    optimizer.zero_grad()")
    lengths = islice(cycle(range(5, len(TYPED) + 1)), count)
    return (f"{text[:at]}{TYPED[:length]}\n{text[at:]}" for length in lengths)


async def _typing(editor, uri, count):
    original, seconds = editor.texts[uri], []
    for text in _keystrokes(original, count):
        await asyncio.sleep(SECONDS_BETWEEN_KEYS)
        started = _now(editor)
        editor.type(uri, text)
        await editor.diagnostics(uri)
        seconds.append(_now(editor) - started)
    editor.type(uri, original)
    assert await editor.diagnostics(uri)
    return _p95(seconds)


async def _asking(ask):
    seconds = []
    for _ in range(100):
        started = time.perf_counter()
        assert await ask()
        seconds.append(time.perf_counter() - started)
    return _p95(seconds)


async def _memory(editor):
    """Every edit is checked, so the file is a short one."""
    uri = await editor.open("short.py", program(100))
    sizes = []
    for count, text in enumerate(_keystrokes(editor.texts[uri], 10_000), 1):
        editor.type(uri, text)
        await editor.diagnostics(uri)
        if count in (500, 10_000):
            kilobytes = subprocess.check_output(["ps", "-o", "rss=", "-p", str(editor.process.pid)])
            sizes.append(f"{int(kilobytes) / 1024:.0f} MB")
    return ", ".join(sizes)


async def _warm_probes(editor):
    uri = await editor.open("train.py", SATURATED)
    cold = await _first_finding(editor, uri)
    warm = []
    for _ in range(3):
        await asyncio.sleep(2 * cold)  # while the spare imports torch
        warm.append(await _first_finding(editor, uri))
    return f"{_ms(statistics.median(warm))} (cold: {_ms(cold)})"


async def _first_finding(editor, uri):
    await editor.run("gradsense.clearResults")
    static = len(editor.shown(uri))
    editor.states.clear()
    started = time.perf_counter()
    await editor.run("gradsense.probe", {"uri": uri})
    await editor.until(lambda: len(editor.shown(uri)) > static)
    seconds = time.perf_counter() - started
    await editor.probe_ended()
    return seconds


def _p95(seconds):
    return _ms(statistics.quantiles(seconds, n=20)[-1])


def _ms(seconds):
    return f"{seconds * 1000:,.0f} ms"


if __name__ == "__main__":
    for row in measure():
        print("{:48} {:28} {}".format(*row))
