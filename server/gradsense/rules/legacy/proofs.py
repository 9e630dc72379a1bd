"""What makes the rewrite of an old form safe."""

import ast
import re
from functools import reduce
from operator import and_

from gradsense.facts.modes import Claim, Proof
from gradsense.findings import Span
from gradsense.rules.context import Context
from gradsense.rules.editing.code import Code
from gradsense.rules.editing.syntax import last_name


def proven(context: Context, *sites: Span) -> frozenset[Claim]:
    """The claims that hold at all of these sites, for every file that reaches them. A run proves none."""
    proofs = [context.facts_at(Proof, site) for site in sites]
    return reduce(and_, (proof.claims for some in proofs for proof in some)) if all(proofs) else frozenset()


def is_echoed(code: Code, node: ast.expr) -> bool:
    """Whether its text is output, as in `f"{x.data=}"`."""
    strings = [above for above in code.ancestors(node) if isinstance(above, ast.JoinedStr)]
    texts = (part.value for above in strings for part in above.values if isinstance(part, ast.Constant))
    name = last_name(getattr(node, "func", node))  # `data`, or `Variable` under whatever alias
    echoes = (text for text in map(str, texts) if text.rstrip().endswith("="))
    return any(name in re.findall(r"\w+", text) for text in echoes)
