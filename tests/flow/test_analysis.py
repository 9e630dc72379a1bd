import pytest

from flow.sampling import PRELUDE, Files, facts_of
from gradsense.flow.analysis import analyse
from gradsense.source.text import Source

LAYERS = """\
import torch as th
SETTINGS = {"cut": True}
try:
    from fast import Linear
except ImportError:
    pass
class Net(th.nn.Module):
    def __init__(self):
        super().__init__()
        self.a, self.b = th.nn.Linear(4, 4), th.nn.Linear(4, 4)
    def forward(self, x):
        return self.b(self.a(x).detach() if SETTINGS["cut"] else x)
if __name__ == "__main__":
    Net = None
"""
TRAIN = "\nnet = {}()\ntrain(lambda: net(x).sum(), net)\n"


@pytest.mark.parametrize(
    ("imports", "name"),
    [
        ("from layers import Net", "Net"),
        ("import layers as L", "L.Net"),
        ("from layers import *", "Net"),
        ("from everything import Renamed", "Renamed"),
    ],
)
def test_training_proves_a_fault_in_an_imported_file(imports, name):
    others = {"layers": LAYERS, "everything": "from layers import Net as Renamed"}
    (fact,) = facts_of(PRELUDE + imports + TRAIN.format(name), **others)
    assert (fact.site.path, fact.site.line, fact.starved) == ("layers.py", 12, ("net.a",))


def test_a_script_is_read_although_it_never_mentions_torch():
    script = "from layers import Net\nfrom loop import x, train\n" + TRAIN.format("Net")
    (fact,) = facts_of(script, layers=LAYERS, loop=PRELUDE)
    assert (fact.site.path, fact.site.line, fact.starved) == ("layers.py", 12, ("net.a",))


def test_circular_imports_end():
    others = {"a": "from b import *\nfrom b import f", "b": "from a import *\nfrom a import f"}
    assert facts_of("import torch\nfrom a import f, g\nf(g(torch.ones(1)))", **others) == []


@pytest.mark.parametrize(
    "text",
    [
        "x = torch.ones(1, requires_grad=True)\n(" + " + ".join(["x"] * 900) + ").backward()",
        "x = torch.ones(1)" + ".sum()" * 900,
        "def f(x): return f(x) + f(x)\nf(torch.ones(1, requires_grad=True)).backward()",
        "x = nn.Linear(1, 1)\n" + "".join(f"if c{i}: x = nn.Sequential(x)\n" for i in range(300)) + "x(y)",
        "".join(f"def f{i}(x): return f{i + 1}(x) + f{i + 1}(x)\n" for i in range(60)) + "f0(torch.ones(1))",
        "".join(" " * i + "for _ in range(9):\n" for i in range(18)) + " " * 18 + "nn.Linear(1, 1)",
    ],
    ids=["long sum", "long chain", "recursion", "many branches", "call tree", "nested loops"],
)
def test_code_that_would_explode_is_read_within_a_budget(text):
    assert facts_of(text) == []


def test_code_nested_beyond_the_limit_is_refused_rather_than_skipped():
    with pytest.raises(RecursionError):
        facts_of("x = torch.ones(1)\nx = " + "".join(f"x if c{i}() else " for i in range(1500)) + "x")


def test_hover_tells_what_a_tensor_reaches_and_where_it_was_cut():
    text = "import torch\nenc, dec = torch.nn.Linear(1, 1), torch.nn.Linear(1, 1)\n"
    text += "code = enc(torch.ones(1)).detach()\nout = dec(code)\n"
    analysis = analyse(Source("main.py", text), Files(), for_hover=True)
    out = analysis.tensor_at(4, 1)
    assert (out.name, out.leaf, out.requires_grad, out.reaches) == ("out", False, True, ("dec",))
    assert [cut.line for cut in out.cuts] == [3]
    assert analysis.tensor_at(4, 11).requires_grad is False
    assert analysis.tensor_at(2, 1) is None


def test_models_and_training_entries_are_listed():
    text = PRELUDE + LAYERS.replace("    Net = None", "    train(lambda: model(x).sum(), model)")
    analysis = analyse(Source("main.py", text), Files())
    assert [name for name, _ in analysis.models] == ["Net"]
    assert [text.split("\n")[span.line - 1] for span in analysis.training_entries] == [
        'if __name__ == "__main__":'
    ]


def test_the_index_of_a_large_library_is_not_searched():
    parts = {f"part{number}": f"value{number} = {number}" for number in range(100)}
    files = Files(index="\n".join(f"from {name} import *" for name in parts), **parts)
    analyse(Source("train.py", "import torch\nfrom index import value0\nprint(value0)"), files)
    assert [name for name, source in files.sources.items() if "parsed" in vars(source)] == ["index"]
