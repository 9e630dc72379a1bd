"""A witness names a value as its owner does, `self.head`. A message needs a name for its own line."""

import ast
import re

from gradsense.findings import Finding
from gradsense.rules.context import Context
from gradsense.rules.editing.code import Code
from gradsense.rules.editing.instances import instances_of, lineage
from gradsense.rules.editing.syntax import reads, writes

_OWN_NAME = re.compile(r"(?<=`)self\.(\w+)(?=[\w.]*`)")


def localised(finding: Finding, context: Context) -> Finding:
    if not _OWN_NAME.search(finding.message):
        return finding
    code = context.code(finding.span)
    line = code.find(finding.span, ast.stmt)
    if not line:
        return finding
    ends = [code.find(related.span, ast.stmt) for related in finding.related]
    near = [code.enclosing(end, ast.ClassDef) for end in ends if end]
    quoted = reads(line) | writes(line)

    def seen_from_line(name: re.Match[str]) -> str:
        return name[0] if name[0] in quoted else _reach(code, line, name[1], near)

    return finding._replace(message=_OWN_NAME.sub(seen_from_line, finding.message))


def _reach(code: Code, line: ast.stmt, attribute: str, near: list[ast.ClassDef | None]) -> str:
    """An expression for an attribute at a line: through the one object that has it, or else its class."""
    own = f"self.{attribute}"
    here = line if isinstance(line, ast.ClassDef) else code.enclosing(line, ast.ClassDef)
    owners = [owner for owner in code.near(re.escape(own), ast.ClassDef) if own in writes(owner)]
    if here and (not owners or any(owner in owners for owner in lineage(code, here)) or own in reads(here)):
        return own
    owners = [owner for owner in owners if owner in near] or owners
    if len(owners) != 1:
        return attribute
    objects = instances_of(code, owners[0], line)
    return f"{objects[0] if len(objects) == 1 else owners[0].name}.{attribute}"
