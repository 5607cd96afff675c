"""The optimizers, and the rules that give a run its batch, learning rates and schedule."""
