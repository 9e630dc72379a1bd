"""Errors that a Function's own `forward` or `backward` raised."""

from __future__ import annotations

import ast
import re

from ..core import syntax
from ..core.custom_functions import CustomFunction
from ..core.sender import FactMessage
from ..core.sites import Locator
from ..core.tracebacks import FREED, MODIFIED, is_about_resources, raised_at


def in_forward(custom: CustomFunction, error: Exception) -> FactMessage | None:
    match, saves = re.search(r"save_for_backward can only save.*argument (\d+)", str(error)), custom.saves()
    if not match or not saves:
        return None
    saved = saves[0].args
    return FactMessage("SavedTensorsMisused", saved[min(int(match[1]), len(saved) - 1)], how="non-tensor")


def in_backward(
    custom: CustomFunction, error: Exception, locator: Locator, outputs: int
) -> FactMessage | None:
    text, site = str(error), raised_at(locator, error)
    if is_about_resources(error) or MODIFIED in text or FREED in text:
        return None  # the cause lies outside it
    if site is None:  # it could not even be called
        return FactMessage("UpstreamMisused", custom.backward, text, how="count", name="", outputs=outputs)
    own = (_never_stored(custom, text), _badly_unpacked(custom, text, site.statement))
    return next(filter(None, own), FactMessage("AutogradError", site, message=text.partition("\n")[0]))


def _never_stored(custom: CustomFunction, text: str) -> FactMessage | None:
    missing = re.search(r"Backward' object has no attribute '(\w+)'", text)
    stores: list[ast.AST] = [*custom.attributes(missing[1], ast.Store)] if missing else []
    if "got 0)" in text or "tuple index out of range" in text:
        stores = [*custom.saves()]
    branch = syntax.enclosing(stores[0], ast.If) if len(stores) == 1 else None
    if branch is None or syntax.scope(branch) is not syntax.scope(stores[0]):
        return None
    return FactMessage("SavedTensorsMisused", branch.test, text, how="skipped", saved_at=stores[0])


def _badly_unpacked(custom: CustomFunction, text: str, failed: ast.AST) -> FactMessage | None:
    reads, saves = custom.attributes("saved_tensors", ast.Load), custom.saves()
    if not reads:
        return None
    store, saved_at = syntax.statement(reads[0]), next(iter(saves), None)
    if ("values to unpack" in text or "tuple index out of range" in text) and failed is store:
        blocks = [syntax.parent(syntax.statement(save)) for save in saves[:2]]
        if len(blocks) > 1 and blocks[0] is blocks[1]:
            return FactMessage("SavedTensorsMisused", saves[1], text, how="overwritten", saved_at=saved_at)
        return FactMessage("SavedTensorsMisused", store, text, how="count", saved_at=saved_at)
    is_whole = (
        isinstance(store, ast.Assign) and store.value is reads[0] and isinstance(store.targets[0], ast.Name)
    )
    if is_whole and ("tuple" in text or "sequence" in text or "can be converted to an index" in text):
        return FactMessage("SavedTensorsMisused", store, text, how="not-unpacked", saved_at=saved_at)
    return None
