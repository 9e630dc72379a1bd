"""Finite differences, with their own measure of noise."""

from collections.abc import Callable
from typing import NamedTuple

_CLEAR = 8  # times the noise


class Slope(NamedTuple):
    value: float
    noise: float
    step: float

    @property
    def is_clear(self) -> bool:
        return abs(self.value) > _CLEAR * self.noise


def slope(function: Callable[[float], float], step: float, resolution: float) -> Slope:
    """The slope at zero, from five points. `resolution` is the rounding error of the function's values."""
    far_left, left, middle, right, far_right = (function(step * times) for times in (-2, -1, 0, 1, 2))
    near, far = (right - left) / (2 * step), (far_right - far_left) / (4 * step)
    # A smooth function has the same slope at both steps, and no fourth difference. A kink at zero is
    # symmetric, so only the latter shows it.
    roughness = abs(far_left - 4 * left + 6 * middle - 4 * right + far_right) / (8 * step)
    return Slope(near, max(abs(near - far), roughness, resolution / (2 * step)), step)


def best_slope(function: Callable[[float], float], step: float, resolution: float, enough: float) -> Slope:
    """Tries this step and two others, until the slope is clear, or the noise is below `enough`.

    Rounding calls for a longer step, and kinks for a shorter one.
    """
    found = []
    for factor in (1, 8, 1 / 8):
        found.append(slope(function, step * factor, resolution))
        if found[-1].is_clear or found[-1].noise <= enough:
            return found[-1]
    return min(found, key=lambda one: one.noise)
