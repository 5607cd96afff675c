"""What earlier versions of the trainer computed and stored. The files in stored/ are never rewritten."""

import json
import shutil
from dataclasses import asdict
from pathlib import Path
from threading import Event

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from benchmarks.runs import plan_run
from scalingsweep.api.shape import Shape
from scalingsweep.api.training import Data
from scalingsweep_trainer.distributed.world import World
from scalingsweep_trainer.optim.hyperparameters import hyperparameters
from scalingsweep_trainer.training import checkpoint
from scalingsweep_trainer.training.loop import train
from scalingsweep_trainer.version import RECIPE_VERSION
from tests.sweeps import ROOT
from tests.trainer.training_runs import random_learner, small_run

STORED = Path(__file__).parent / "stored"


def run_on_the_licence(folder, **changes):
    """Real text that is the same on every machine."""
    np.fromfile(ROOT / "LICENSE", np.uint8).astype(np.uint16).tofile(folder / "licence.bin")
    fields = {"shape": Shape(depth=1, width=8, heads=2, mlp_width=16), "vocab_size": 128}
    return small_run(folder, data=Data(path=str(folder / "licence.bin")), **fields | changes)


def recipe_figures(folder):
    """Loss curves of small runs, and the rules for runs too large to train here."""
    figures = {}
    for optimizer in "Muon", "AdamW":
        shape = Shape(depth=2, width=16, heads=2, mlp_width=40)
        run = run_on_the_licence(folder, shape=shape, recipe={"optimizer": optimizer}, tokens=1 << 11)
        result = train(run, World(torch.device("cpu")), Event())
        figures[f"{optimizer} losses"] = [*(point.loss for point in result.curve), result.loss]
        for params in 1e7, 1e10:
            rules = hyperparameters(plan_run(params, 20 * params, context_length=2048, optimizer=optimizer))
            figures[f"{optimizer} rules at {params:g}"] = list(map(float, asdict(rules).values()))
    return figures


def test_results_change_only_with_the_recipe_version(tmp_path):
    stored, found = STORED / f"recipe-{RECIPE_VERSION}.json", recipe_figures(tmp_path)
    (tmp_path / stored.name).write_text(json.dumps(found) + "\n")
    advice = f"If results are meant to change, raise RECIPE_VERSION and add {tmp_path}/*.json to {STORED}"
    assert stored.exists(), advice
    expected = json.loads(stored.read_text())
    assert found == {name: pytest.approx(each, rel=1e-4) for name, each in expected.items()}, advice


def test_a_checkpoint_of_version_1_opens_whole_and_its_run_ends_as_it_did(tmp_path):
    run = run_on_the_licence(tmp_path)
    folder = shutil.copytree(STORED / "checkpoint-1", Path(run.folder, "checkpoints/step-000000020"))
    learner = random_learner(run)
    checkpoint.restore(learner)
    assert learner.steps_done == 20
    for name, weight in learner.model.named_parameters():
        found = {str(slot): each for slot, each in enumerate([weight, *learner.optimizer.moments[weight]])}
        torch.testing.assert_close(found, load_file(folder / f"{name}.safetensors"), rtol=0, atol=0)
    assert train(run, World(torch.device("cpu")), Event()).loss == pytest.approx(3.05599, rel=1e-3)
