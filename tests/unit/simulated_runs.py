"""Runs drawn from known laws."""

import math
import random

from scalingsweep.laws import analysis
from scalingsweep.laws.answer import Question
from scalingsweep.laws.measurement import Measurement
from scalingsweep.laws.screening import screen

BUDGETS = (1e18, 3e18, 1e19, 3e19)


def hoffmann(params, tokens):
    return 1.69 + 406.4 / params**0.34 + 410.7 / tokens**0.28


def epoch(params, tokens):
    return 1.8172 + 477.8 / params**0.3473 + 2143 / tokens**0.3672


def coupled(params, tokens):
    return 1.6 + 1.2 * ((8e7 / params) ** 0.7 + (1.6e9 / tokens) ** 0.7) ** 0.45


def runs_at(sizes_and_lengths, law=epoch):
    return [Measurement(params, tokens, law(params, tokens)) for params, tokens in sizes_and_lengths]


def grid(law=epoch, budgets=BUDGETS, sizes=(0.25, 0.5, 1, 2, 4), noise=0.0, seed=0):
    """Sizes are multiples of the one at 20 tokens a parameter."""
    draw = random.Random(seed)
    return [
        Measurement(
            params, flops / 6 / params, law(params, flops / 6 / params) * draw.lognormvariate(0, noise), flops
        )
        for flops in budgets
        for params in (size * math.sqrt(flops / 120) for size in sizes)
    ]


def analyse(runs, flops=(), fresh_law=None, **limits):
    return analysis.analyse(screen(runs), Question(flops, **limits), fresh_law=fresh_law)


def best_run(law, flops):
    """Params and loss, by brute force."""
    sizes = (math.sqrt(flops / 120) * 1.005**step for step in range(-600, 600))
    loss, params = min((law(params, flops / 6 / params), params) for params in sizes)
    return params, loss
