"""What a fix does to autograd, read off its edits, so that its title cannot leave anything out."""

import re
from collections import Counter
from collections.abc import Sequence

from gradsense.findings import Edit, Fix, Safety
from gradsense.rules.editing.text import STRING_OR_COMMENT
from gradsense.source.text import Source

_STOPS = ("detach", "item", "no_grad", "inference_mode", "set_grad_enabled")
_OTHERS = """
    backward clone create_graph enable_grad numpy requires_grad retain_grad retain_graph step unscale_ update
    zero_grad
""".split()  # noqa: SIM905
_WORD = re.compile(rf"\b({'|'.join((*_STOPS, *_OTHERS))})_?(?=\s*[(=])")


def described(title: str, safety: Safety, edits: Sequence[Edit], source: Source) -> Fix:
    """The fix, with a clause in its title for each autograd call or option that it does not name."""
    added, removed = _changed_words(edits, source)
    # A title that names what is taken out in one place does not cover putting it in at another.
    adds = [word for word in added if word not in title.lower() or word in removed]
    removes = [word for word in removed if word not in title.lower()]
    for verb, words in (("add", adds), ("remove", removes)):
        if words and safety == "unsafe":
            title += f"; {verb} " + ", ".join(f"`{word}`" for word in words)
    return Fix(title, safety, tuple(edits), stops=not set(_STOPS).isdisjoint(added))


def _changed_words(edits: Sequence[Edit], source: Source) -> tuple[list[str], list[str]]:
    """The autograd calls that the edits add, and those that they remove. A moved line changes none."""
    pairs = [(_lines(edit.text), _lines(source.text_at(edit.span))) for edit in edits]
    kept = {line for new, _ in pairs for line in new} & {line for _, old in pairs for line in old}
    added: Counter[str] = Counter()
    removed: Counter[str] = Counter()
    for pair in pairs:
        new, old = (Counter(_WORD.findall("\n".join(x for x in side if x not in kept))) for side in pair)
        added, removed = added + (new - old), removed + (old - new)
    return list(added), list(removed)


def _lines(text: str) -> list[str]:
    return [line.strip() for line in STRING_OR_COMMENT.sub("", text).split("\n")]
