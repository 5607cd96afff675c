"""The version of the trainer's rules, readable without torch."""

# Raise it with any change that moves a run's loss: a sweep pins it, so that no law mixes two recipes.
RECIPE_VERSION = 2
