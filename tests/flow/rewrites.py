"""Rewrites that keep a program's meaning. New statements take the position of those that they come from."""

import ast
import builtins
import copy
import io
import tokenize

FUNCTIONS = (ast.FunctionDef, ast.Lambda)
DEFINITIONS = (ast.FunctionDef, ast.ClassDef)
IMPORTS = (ast.Import, ast.ImportFrom)
# Names that Python or torch looks up by their spelling.
PROTOCOL = {"forward", "backward", "weight", "bias", "training", "grad", "data", "requires_grad", "step"}
# What a verdict might be tempted to read in a name or a comment.
WORDS = ("eps", "rng", "seed", "grad", "loss", "model", "target", "frozen", "surrogate", "approx")
WORDS += ("complex", "dispatch", "zero_grad", "Trainer", "backward")
BEGINNINGS = ("eval", "valid", "grad", "d", "_n", "N", "add", "log", "_rebuild")
CALLS = "opt.zero_grad(); x.backward(g); nn.Linear(1, 1); torch.set_rng_state(s); x.data; m.training"


def statements(text, at):
    made = ast.parse(text).body
    for node in (node for statement in made for node in ast.walk(statement)):
        ast.copy_location(node, at)
    return made


def nodes(tree, *kinds):
    return [node for node in ast.walk(tree) if isinstance(node, kinds)]


def imported_names(tree):
    return {(alias.asname or alias.name).partition(".")[0] for alias in nodes(tree, ast.alias)}


def rename(tree, chance, others, spell=lambda number: f"n{number}_"):
    texts = others + " ".join(str(node.value) for node in nodes(tree, ast.Constant))
    members = {n for cls in nodes(tree, ast.ClassDef) for s in cls.body for n in _bound_in_class(s)}
    fixed = imported_names(tree) | {keyword.arg for keyword in nodes(tree, ast.keyword)} | PROTOCOL | members
    variables = {node.id for node in nodes(tree, ast.Name) if isinstance(node.ctx, ast.Store)}
    variables |= {node.arg for node in nodes(tree, ast.arg)} | {
        node.name for node in nodes(tree, *DEFINITIONS)
    }
    stored = [node for node in nodes(tree, ast.Attribute) if isinstance(node.ctx, ast.Store)]
    attributes = {node.attr for node in stored if ast.unparse(node.value) == "self"}
    on_others = {node.attr for node in nodes(tree, ast.Attribute) if ast.unparse(node.value) != "self"}

    def new_names(names):
        free = sorted(name for name in names - fixed if name not in texts and not hasattr(builtins, name))
        return {
            name: spell(number)
            for name, number in zip(free, chance.sample(range(9999), len(free)), strict=True)
        }

    for_variables, for_attributes = new_names(variables), new_names(attributes - on_others)
    for node in ast.walk(tree):
        for field in ("id", "arg", "name"):
            if getattr(node, field, None) in for_variables and not isinstance(node, ast.alias):
                setattr(node, field, for_variables[getattr(node, field)])
        if isinstance(node, ast.Global | ast.Nonlocal):
            node.names = [for_variables.get(name, name) for name in node.names]
        if isinstance(node, ast.Attribute):
            node.attr = for_attributes.get(node.attr, node.attr)


def rename_suggestively(tree, chance, others):
    """Every name gets all the words, and a beginning and an end that a convention may go by."""

    def spell(number):
        return f"{chance.choice(BEGINNINGS)}_{'_'.join(WORDS)}{number}{chance.choice(['', '_', '_grad'])}"

    rename(tree, chance, others, spell)


def commented(text):
    """Each statement gets a comment with all the words, and with itself as if commented out."""
    lines = text.split("\n")
    for token in tokenize.generate_tokens(io.StringIO(text).readline):
        if token.type == tokenize.NEWLINE:
            lines[token.end[0] - 1] += f"  # {' '.join(WORDS)}: {CALLS}; was: {lines[token.end[0] - 1]}"
    return "\n".join(lines)


def _bound_in_class(statement):
    if isinstance(statement, DEFINITIONS):
        return [statement.name]
    return [node.id for node in nodes(statement, ast.Name) if isinstance(node.ctx, ast.Store)]


def change_aliases(tree, chance, others):
    rebound = {node.id for node in nodes(tree, ast.Name) if isinstance(node.ctx, ast.Store)}
    rebound |= {node.arg for node in nodes(tree, ast.arg)}
    packages = {
        alias.name.partition(".")[0]
        for alias in nodes(tree, ast.alias)
        if "." in alias.name and not alias.asname
    }
    aliases = {
        name: f"lib{number}_" for number, name in enumerate(sorted(imported_names(tree) - rebound - packages))
    }
    for alias in nodes(tree, ast.alias):
        alias.asname = aliases.get(alias.asname or alias.name, alias.asname)
    for node in nodes(tree, ast.Name):
        node.id = aliases.get(node.id, node.id)


def wrap_in_main(tree, chance, others):
    if nodes(tree, ast.Global):
        return
    imports = [statement for statement in tree.body if isinstance(statement, IMPORTS)]
    main, call = statements("def everything_(): pass\neverything_()", tree.body[0])
    main.body = [statement for statement in tree.body if statement not in imports]
    tree.body = [*imports, main, call]


def _chosen_assignments(tree, chance):
    """About half of the plain `name = call or sum`, each with the block that holds it."""
    owners = [node for node in ast.walk(tree) if not isinstance(node, ast.ClassDef | ast.Lambda | ast.IfExp)]
    return [
        (block, statement)
        for block in (getattr(owner, field, []) for owner in owners for field in ("body", "orelse"))
        for statement in block
        if isinstance(statement, ast.Assign)
        and isinstance(statement.targets[0], ast.Name)
        and isinstance(statement.value, ast.Call | ast.BinOp)
        and not nodes(statement, ast.Yield, ast.NamedExpr, *FUNCTIONS)
        and "super" not in ast.unparse(statement)
        and chance.random() < 0.5
    ]


def extract_helpers(tree, chance, others):
    everywhere = (
        imported_names(tree) | {s.name for s in tree.body if isinstance(s, DEFINITIONS)} | set(dir(builtins))
    )
    start = max(i for i, statement in enumerate(tree.body) if isinstance(statement, IMPORTS) and i < 12) + 1
    helpers = []
    for number, (_, statement) in enumerate(_chosen_assignments(tree, chance)):
        names = nodes(statement.value, ast.Name)
        own = {name.id for name in names if isinstance(name.ctx, ast.Store)}
        arguments = ", ".join(sorted({name.id for name in names} - own - everywhere))
        helper, call = statements(
            f"def helper{number}_({arguments}): return 0\nhelper{number}_({arguments})", statement
        )
        helper.body[0].value, statement.value = statement.value, call.value
        helpers.append(helper)
    tree.body[start:start] = helpers


def route_through_containers(tree, chance, others):
    tree.body[:0] = statements("import types as types_", tree.body[0])
    for number, (block, statement) in enumerate(_chosen_assignments(tree, chance)):
        box, slot = chance.choice([("{}", '["v"]'), ("types_.SimpleNamespace()", ".v")])
        made, filled, read = statements(
            f"box{number}_ = {box}\nbox{number}_{slot} = 0\nbox{number}_{slot}", statement
        )
        filled.value, statement.value = statement.value, read.value
        block[block.index(statement) : block.index(statement)] = [made, filled]


def split_off_definitions(tree):
    """Moves the classes and functions that need nothing from the script to a second tree."""
    imports = [statement for statement in tree.body if isinstance(statement, IMPORTS)]
    rest = [statement for statement in tree.body if not isinstance(statement, IMPORTS + DEFINITIONS)]
    staying = {node.id for s in rest for node in nodes(s, ast.Name) if isinstance(node.ctx, ast.Store)}
    moving = [statement for statement in tree.body if isinstance(statement, DEFINITIONS)]
    while stuck := [definition for definition in moving if _free_names(definition) & staying]:
        staying |= {definition.name for definition in stuck}
        moving = [definition for definition in moving if definition not in stuck]
    link = statements("from parts_ import *", tree.body[0])
    tree.body = [*imports, *link, *(s for s in tree.body if s not in imports and s not in moving)]
    return ast.Module([*copy.deepcopy(imports), *moving], [])


def _free_names(definition):
    names = nodes(definition, ast.Name)
    own = {name.id for name in names if isinstance(name.ctx, ast.Store)}
    shared = {name for node in nodes(definition, ast.Global) for name in node.names}
    return ({name.id for name in names} - own - {node.arg for node in nodes(definition, ast.arg)}) | shared


IN_PLACE = (
    rename,
    rename_suggestively,
    change_aliases,
    wrap_in_main,
    extract_helpers,
    route_through_containers,
)
