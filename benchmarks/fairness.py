"""Is each size well tuned? Halves and doubles the learning rates and the batch that the rules give it."""

import argparse
from statistics import mean

from benchmarks.runs import plan_run, train_timed
from scalingsweep.api.units import format_count
from scalingsweep_trainer.optim.hyperparameters import hyperparameters

CHANGES = {
    "rates / 2": {"learning_rate_scale": 0.5},
    "rates x 2": {"learning_rate_scale": 2},
    "batch / 2": {"batch_scale": 0.5},
    "batch x 2": {"batch_scale": 2},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--params", type=float, nargs="+", default=[10e3, 55e3, 300e3])
    parser.add_argument("--tokens-per-param", type=float, default=10)
    parser.add_argument("--seeds", type=int, nargs="+", default=[100], help="losses are averaged over these")
    parser.add_argument("--optimizer", choices=["Muon", "AdamW"], default="Muon")
    parser.add_argument("--context-length", type=int, default=64)
    parser.add_argument("--gpu", action="store_true")
    options = parser.parse_args()
    common = {"optimizer": options.optimizer, "context_length": options.context_length, "gpu": options.gpu}

    print("| params | tokens | batch | loss by the rules | " + " | ".join(CHANGES) + " |")
    for params in options.params:
        tokens = params * options.tokens_per_param
        ruled, *changed = (
            mean(
                train_timed(plan_run(params, tokens, seed=seed, **common, **change)).loss
                for seed in options.seeds
            )
            for change in ({}, *CHANGES.values())
        )
        run = plan_run(params, tokens, **common)
        cells = [
            format_count(run.params),
            format_count(run.tokens),
            str(hyperparameters(run).batch * run.context_length),
        ]
        cells += [f"{ruled:.4f}", *(f"{loss / ruled - 1:+.2%}" for loss in changed)]
        print("| " + " | ".join(cells) + " |", flush=True)
    print("A negative change is a better loss. The target is none below -1%.")


if __name__ == "__main__":
    main()
