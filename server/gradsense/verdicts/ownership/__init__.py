"""Whether the parameters that get a gradient are those that an optimizer steps."""
