"""What a stop costs: a whole loss, the parameters behind it, one term, or one route."""
