"""What a probe does for a program that dies for lack of its data or a checkpoint."""
