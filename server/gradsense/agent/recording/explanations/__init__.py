"""States the facts that only a run can show: the causes of torch's errors, zeros, NaN, wrong backwards."""
