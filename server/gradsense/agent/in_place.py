"""The tensor methods that are easily taken to work in place. Shared by both witnesses."""

MEANT_IN_PLACE = frozenset(
    {"add", "sub", "mul", "div", "lerp", "addcmul", "addcdiv"}
    | {"clamp", "clip", "clamp_min", "clamp_max", "masked_fill", "nan_to_num"}
)
