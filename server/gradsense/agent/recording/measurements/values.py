"""The shape, device and first gradient norm of what each of the user's expressions computed, for hover."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

from torch import Tensor

from ..core import tensors
from ..core.graphs import Stamp
from ..core.listener import Json
from ..core.sender import span
from ..core.sites import CallSite

_MAX_SITES = 1000


class ValueRecord:
    norm: float | None = None

    def __init__(self, stamp: Stamp, tensor: Tensor) -> None:
        self.stamp, self.shape, self.device = stamp, tensor.shape, tensor.device


class Values:
    def __init__(self) -> None:
        self._by_site: dict[CallSite, ValueRecord] = {}
        self.settled: set[CallSite | None] = set()

    def add(self, stamp: Stamp, outputs: list[Tensor]) -> None:
        """Keeps a site's latest result, such as a layer's last operation, until it is differentiated."""
        site = stamp.site
        known = self._by_site.get(site) if site else None
        if site is None or (known.stamp.differentiated if known else len(self._by_site) >= _MAX_SITES):
            self.settled.add(site)
        elif len(outputs) == 1 and tensors.is_ordinary(outputs[0]):
            self._by_site[site] = ValueRecord(stamp, outputs[0])
        else:
            self._by_site.pop(site, None)

    def measure(self, received: Iterable[tuple[Stamp, Sequence[float | None]]], scale: float) -> None:
        values = {value.stamp: value for value in self._by_site.values()}
        chosen = {values[stamp]: norms[0] for stamp, norms in received if stamp in values and norms}
        for value, norm in chosen.items():
            value.norm = norm / scale if norm is not None and math.isfinite(norm) else None

    def as_json(self) -> list[Json]:
        return [
            {"name": "", "site": span(site), "shape": list(v.shape), "device": str(v.device), "norm": v.norm}
            for site, v in list(self._by_site.items())
        ]
