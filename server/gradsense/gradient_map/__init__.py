"""The gradient map: which loss term trains which module. A pure view of a trace."""
