from gradsense.flow.language.registries import _decorated
from gradsense.workspace.sources import SourceStore

LARGE = "# " + "x" * 200_000 + "\n"


def read_many(store, folder, parse):
    for number in range(30):
        (path := folder / f"large{number}.py").write_text(LARGE)
        source = store.source(str(path))
        assert not parse or source.tree


def test_only_other_trees_push_a_tree_out(tmp_path):
    (path := tmp_path / "layers.py").write_text("x = 1\n")
    store = SourceStore()
    tree = store.source(str(path)).tree
    read_many(store, tmp_path, parse=False)
    assert store.source(str(path)).tree is tree
    read_many(store, tmp_path, parse=True)
    assert store.source(str(path)).tree is not tree


def test_the_members_of_a_registry_are_read_from_their_headers():
    text = '''"""
@register
def documented(): ...
"""
@other
def first(): ...
@models.register(
    "small",  # def commented
    size=3,
)
@other
class Small(Base):
    @register
    def method(self): ...
def plain(): ...
@register
async def builds_nothing(): ...
@register

def last(
    x,
): ...
'''
    assert _decorated("m.py", text, frozenset({"register"})) == [("small", "Small"), ("last", "last")]
