"""Exercising every module class of a library, each in a process of its own."""
