"""The results of `autograd.grad`, Jacobians and `.grad` as values, which are constants without a graph."""

from __future__ import annotations

from types import FrameType
from typing import Any

import torch
from torch import Tensor

from ..core import graphs, tensors
from ..core.cuts import Cuts
from ..core.graphs import Stamp
from ..core.leaves import LeafRecord
from ..core.optable import ADDING
from ..core.passes import Pass
from ..core.recording import Recording
from ..core.sender import Disconnection
from ..core.sites import CallSite
from ..measurements.short_derivatives import ShortDerivatives


class Derivatives:
    def __init__(self, run: Recording, cuts: Cuts) -> None:
        self._run, self._cuts = run, cuts
        self._of_inputs: set[CallSite] = set()  # calls that differentiate with respect to data, not weights
        self._retained_in_vain: set[CallSite] = set()
        self._at_trained: dict[CallSite, bool] = {}  # whether a Jacobian is taken at an optimised point
        self._revisited: set[CallSite | None] = set()
        self.short = ShortDerivatives(run)

    def install(self) -> None:
        self._run.after(torch.autograd.functional, "_grad_preprocess", self._jacobian_asked)
        self._run.after(torch.autograd.functional, "_grad_postprocess", self._jacobian_returned)

    def _jacobian_asked(self, frame: FrameType, _: Any, inputs: Any, create_graph: bool, **__: Any) -> None:
        caller = frame.f_back and self._run.locator.direct(frame.f_back)
        if caller and not create_graph and caller not in self._at_trained and torch.is_grad_enabled():
            sources = self._run.leaves(graphs.variables_under(*inputs))
            self._at_trained[caller] = any(leaf.optimizers for leaf in sources)

    def _jacobian_returned(self, frame: FrameType, results: Any, _: Any, create_graph: bool) -> None:
        caller = frame.f_back and self._run.locator.direct(frame.f_back)
        if caller and not create_graph:
            for result in tensors.tensors_in(results):
                self._run.notes.of(result).taint |= self._constant(caller)

    def returned(self, current: Pass, results: Any) -> None:
        """Marks the results of an `autograd.grad` that has succeeded."""
        run, site = self._run, current.site
        gradients = [result for result in results if isinstance(result, Tensor)]
        if site is None:
            return
        self.short.returned(current)
        for tensor, result in zip(current.inputs, results):
            leaf = run.registry.known(tensor)
            if leaf is not None:
                leaf.used, leaf.note.is_dead_end = True, False
                leaf.supplied = leaf.supplied or result is not None
        if current.creates_graph:
            graphs.stamp_new((g.grad_fn for g in gradients), Stamp(current.visit.stack, "grad", run.tick()))
            taint = self._cuts.at(site, "higher").bit
        else:
            taint = self._constant(site) if current.direct else 0
            self._describe(current, site)
        for gradient in gradients:
            run.notes.of(gradient).taint |= taint

    def _constant(self, site: CallSite) -> int:
        raw = self._cuts.at(site, "gradient").bit
        sized = self._cuts.at(site, "sized").bit
        self._cuts.raw_gradients |= raw
        self._cuts.unnormalised_gradients |= sized
        return raw | sized | self._cuts.at(site, "inner").bit

    def _describe(self, current: Pass, site: CallSite) -> None:
        if not current.visit.retained or site in self._of_inputs or site in self._retained_in_vain:
            return
        sources = self._run.leaves(graphs.variables_under(*tensors.tensors_in(current.inputs)))
        keywords = {keyword.arg for keyword in getattr(site.node, "keywords", ())}
        if not any(leaf.is_parameter or leaf.optimizers for leaf in sources):
            self._of_inputs.add(site)
        elif "retain_graph" in keywords and "create_graph" not in keywords:
            self._retained_in_vain.add(site)

    def attribute_read(self, site: CallSite, leaf: LeafRecord, gradient: Tensor) -> None:
        if leaf.last_backward is not None and gradient.grad_fn is None:
            self._run.notes.of(gradient).taint |= self._constant(leaf.last_backward)
            self._cuts.at(leaf.last_backward, "gradient").read = site
            if not leaf.is_parameter and not leaf.optimizers:
                self._of_inputs.add(leaf.last_backward)

    def starting(self, current: Pass) -> None:
        """Notes each constant gradient that is mixed into the loss of the very graph that it came from."""
        if not current.graph.marks:
            return
        visits = {mark.visit for mark in current.graph.marks.values()}
        earlier = current.visit.earlier = {site for visit in visits for site in (visit.site, *visit.earlier)}
        stamps = current.graph.stamps  # an addition saves nothing, so it is no reason to retain a graph
        self._revisited.update(
            mark.visit.site
            for node, mark in current.graph.marks.items()
            if stamps[node].operation not in ADDING
        )
        if not current.accumulates:
            return
        for cut in self._cuts.among(current.taint & self._cuts.raw_gradients):
            is_direction = not current.taint & self._cuts.at(cut.site, "sized").bit  # a normal, as a target
            if cut.site in earlier & self._of_inputs and cut.site is not current.site and not is_direction:
                cut.of_input = cut.is_penalised = True

    def constant_saved(self, current: Pass, saved: Tensor) -> Disconnection | None:
        """The incident for an overwritten saved tensor that is a `.grad`, which should have had a graph."""
        memory = tensors.memory(saved)
        for leaf in self._run.registry.leaves:
            owner = leaf.note.tensor
            gradient = owner.grad if owner is not None and graphs.is_leaf(owner) else None
            if gradient is not None and memory and tensors.memory(gradient) == memory:
                is_marked = gradient.requires_grad and gradient.grad_fn is None
                return self.constant_in(current, leaf.last_backward if is_marked else None)
        return None

    def constant_in(self, current: Pass, source: CallSite | None = None) -> Disconnection | None:
        """The incident for a constant gradient in a failed backward: from `source`, or of this graph."""
        for cut in self._cuts.among((current.taint | current.terms) & self._cuts.raw_gradients):
            if cut.site is not current.site and cut.site in (source, *current.visit.earlier):
                return Disconnection(current.site, cut.bit)
        return None

    def describe_cuts(self) -> None:
        """Note on the cuts of derivatives what only the run so far can show."""
        for site in list(self._retained_in_vain):
            self._cuts.at(site, "inner").retains_in_vain = site not in self._revisited
        for site in [site for site, trains in list(self._at_trained.items()) if trains]:
            cut = self._cuts.at(site, "gradient")
            cut.of_input, cut.is_penalised = True, bool(cut.alive)
