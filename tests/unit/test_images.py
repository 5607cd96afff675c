"""A tag that moves never mixes two images' runs."""

from dataclasses import replace
from pathlib import PurePath

import pytest

from scalingsweep.api.reasons import Reason
from scalingsweep.api.spec import Spec
from scalingsweep.api.status import Phase, Status
from scalingsweep.api.task import State
from scalingsweep.planning.decide import decide
from scalingsweep.planning.folders import folder_of
from scalingsweep.planning.images import image_for
from scalingsweep.planning.observations import Attempt, Observations, Stage
from scalingsweep.planning.retries import reset_retries
from tests.law_trainer import law
from tests.simulator import NOW, attempt_at
from tests.sweeps import manifest

TAG = "registry.example.com:5000/team/trainer:1"
PULLED = "registry.example.com:5000/team/trainer@sha256:"
LOADED = ["sha256:", "docker.io/library/import-2030-01-01@sha256:"]


class Node:
    """Runs each Job in the image that it names. The images differ in their losses, and one crashes."""

    def __init__(self, prefix, image=TAG, parallelism=1):
        trainer = {"image": image, "maxRetries": 0}
        fields = manifest(budgets=[1e18], extraSizes=0, parallelism=parallelism, trainer=trainer)["spec"]
        self.spec, self.status, self.prefix = Spec.model_validate(fields), Status(), prefix
        self.tagged, self.attempts, self.folders = "a", (), {}

    def step(self):
        decision = decide(self.spec, self.status, Observations(NOW, self.attempts))
        self.status = decision.status
        self.attempts = tuple(map(self.attempt, decision.start))

    def attempt(self, task):
        _, by_digest, digest = image_for(self.status, task).partition("@sha256:")
        image = digest if by_digest else self.tagged
        # A folder has the work of whichever image came first.
        first = self.folders.setdefault(folder_of(PurePath(), task), image)
        factor = {"a": 1, "b": 2}.get(image if first == image else None)
        attempt = attempt_at(task, lambda n, d: None if image == "crashes" else (factor or 9) * law(n, d))
        return replace(attempt, image_ids=frozenset({self.prefix + image}))

    def finish(self):
        for _ in range(30):
            self.step()
        return [run.loss and run.loss / law(run.params, run.tokens) for run in self.status.runs]


@pytest.mark.parametrize(
    ("image", "image_id", "named"),
    [
        (TAG, PULLED, PULLED + "a"),
        ("python", "docker.io/library/python@sha256:", "python@sha256:a"),
        ("team/trainer:1", "docker-pullable://team/trainer@sha256:", "team/trainer@sha256:a"),
        ("trainer:1", "docker.io/team/my-trainer@sha256:", "trainer:1"),
        *((TAG, each, TAG) for each in LOADED),
    ],
)
def test_jobs_name_the_digest_only_where_it_can_be_pulled(image, image_id, named):
    node = Node(image_id, image)
    assert node.finish() == [1, 1, 1]
    assert (node.status.pinned.image_id, image_for(node.status, node.status.runs[0])) == (
        image_id + "a",
        named,
    )


def test_a_pulled_image_goes_on_by_its_digest():
    node = Node(PULLED)
    node.step()
    node.tagged = "b"
    assert node.finish() == [1, 1, 1]
    assert [run.attempts for run in node.status.runs] == [1, 1, 1]


def test_a_job_made_before_the_pin_is_trained_again_at_no_cost():
    node = Node(PULLED, parallelism=2)
    node.step()
    first, second = node.attempts
    node.tagged = "b"
    node.folders.clear()
    node.attempts = first, node.attempt(next(run for run in node.status.runs if run.name == second.name))
    assert node.finish() == [1, 1, 1]
    assert [(run.attempts, run.failures) for run in node.status.runs] == [(1, None), (2, None), (1, None)]


@pytest.mark.parametrize("prefix", LOADED)
def test_a_loaded_image_that_changes_stops_the_sweep_until_it_is_put_back(prefix):
    node = Node(prefix)
    node.step()
    node.tagged = "b"
    assert node.finish() == [1, None, None]
    assert (node.status.phase, node.status.condition("Failed").reason) == (Phase.FAILED, Reason.IMAGE_CHANGED)
    node.tagged, node.status = "a", reset_retries(node.status)
    assert node.finish() == [1, 1, 1]


@pytest.mark.parametrize("prefix", [PULLED, *LOADED])
def test_an_image_put_right_under_its_tag_before_any_run_finished_is_taken_up(prefix):
    node = Node(prefix, parallelism=3)
    node.tagged = "crashes"
    assert node.finish() == [None] * 3
    node.tagged = "b"
    trainer = node.spec.trainer.model_copy(update={"max_retries": 1})
    node.spec = node.spec.model_copy(update={"trainer": trainer})
    assert node.finish() == [2, 2, 2]


def test_a_run_whose_pods_had_two_images_is_stopped():
    node = Node(PULLED)
    node.step()
    both = Attempt(node.attempts[0].name, 1, Stage.RUNNING, image_ids=frozenset({PULLED + "a", PULLED + "b"}))
    decision = decide(node.spec, node.status, Observations(NOW, (both,)))
    assert (decision.stop, decision.status.runs[0].state) == ((both,), State.PENDING)
    assert decide(node.spec, decision.status, Observations(NOW, (both,))).status == decision.status
