"""Attaches to torch, and notes what the program does there."""
