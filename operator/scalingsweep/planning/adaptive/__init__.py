"""Adaptive design: a sweep over `totalFlops` picks its own trials. docs/self-designed.md states the rules.

`design.py` chooses each round: first pilot runs that find the valley of the loss (`pilot.py`), and then the
trials that most reduce the forecast's variance for their cost (`acquisition.py`, `optimal_design.py`).
"""
