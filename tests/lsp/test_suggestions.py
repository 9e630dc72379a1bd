import pytest

from gradsense.source.text import Source
from gradsense.workspace.probing.suggesting import command_line, constructor, required_options


@pytest.mark.parametrize(
    ("text", "guess"),
    [
        ('p.add_argument("-m", "--mode", required=True, choices=["a b", "c"])', "--mode 'a b'"),
        ('p.add_argument("data"); p.add_argument("rest", nargs="*"); p.add_argument("--lr")', "DATA"),
        ('p.add_argument("--seed", required=True, default=0)', "--seed 0"),
        ('p.add_argument(*names); p.add_argument("--x", required=is_needed)', ""),
        ('@click.option("--n", required=True, type=int)\n@click.argument("out")\ndef f(): ...', "--n 1 OUT"),
        ('click.option("--m", required=True, type=click.Choice(["fast", "slow"]))', "--m fast"),
        ('click.argument("n", type=click.INT); click.argument("more", nargs=-1)', "1"),
        ('click.argument("out", default="."); p.add_argument("rest", nargs=argparse.REMAINDER)', ""),
    ],
)
def test_each_required_option_gets_a_value(text, guess):
    assert command_line(required_options([Source("a.py", "import options"), Source("b.py", text)])) == guess


def test_a_constructor_gets_a_value_for_what_has_no_default():
    text = "class Net:\n    def __init__(self, width, rate: float, depth=2, *, config: Config): ..."
    assert constructor(Source("a.py", text), "Net") == "Net(width=16, rate=0.1, config=...)"
    assert constructor(Source("a.py", "class Bare: ..."), "Bare") == "Bare()"
