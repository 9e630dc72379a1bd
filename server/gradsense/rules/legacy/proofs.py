"""What makes the rewrite of an old form safe."""

import ast
import re
from functools import reduce
from operator import and_

from gradsense.facts.modes import Claim, Proof
from gradsense.findings import Span
from gradsense.rules.context import Context
from gradsense.rules.editing.code import Code


def proven(context: Context, *sites: Span) -> frozenset[Claim]:
    """The claims that hold at all of these sites, for every file that reaches them. A run proves none."""
    proofs = [context.facts_at(Proof, site) for site in sites]
    return reduce(and_, (proof.claims for some in proofs for proof in some)) if all(proofs) else frozenset()


def is_echoed(code: Code, node: ast.expr) -> bool:
    """Whether its text is output, as in `f"{x.data=}"`."""
    strings = [above for above in code.ancestors(node) if isinstance(above, ast.JoinedStr)]
    texts = (part.value for above in strings for part in above.values if isinstance(part, ast.Constant))
    return any(re.search(r"(data|Variable|saved_variables)\b.*=\s*$", str(text), re.DOTALL) for text in texts)
