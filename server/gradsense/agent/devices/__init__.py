"""The CPU in the place of a GPU, for a program that asks for one where there is none."""
