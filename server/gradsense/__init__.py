"""gradsense finds autograd misuse in PyTorch code."""

TYPE_CHECKING = False  # importing `typing` would slow every start
if TYPE_CHECKING:
    from gradsense.cli.probe.expect import Expectation
    from gradsense.cli.probe.watch import Watch


def watch(*, quiet: bool = False) -> "Watch":
    """Observe the training in a `with` block, and print a report at its end unless `quiet`."""
    from gradsense.cli.probe.watch import Watch

    return Watch(quiet=quiet)


def expect(*, trains: object = (), frozen: object = ()) -> "Expectation":
    """Assert that a `with` block gives gradients to `trains`, and no gradient or new value to `frozen`.

    Each is a module, a parameter, or an iterable of them. The more specific module wins.
    """
    from gradsense.cli.probe.expect import Expectation

    return Expectation(trains, frozen)


def load_ipython_extension(shell: object) -> None:
    """`%load_ext gradsense` adds the `%%gradsense` cell magic."""
    from gradsense.cli.probe.watch import register_magic

    register_magic(shell)
