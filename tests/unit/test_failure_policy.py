"""Each rule of the failure policy, by what one attempt does to its task."""

from dataclasses import replace
from datetime import timedelta

import pytest

from scalingsweep.api.reasons import Reason
from scalingsweep.api.row import RunRow
from scalingsweep.api.spec import Spec
from scalingsweep.api.task import State, Task
from scalingsweep.planning.failure_policy import MAX_RESTARTS
from scalingsweep.planning.observations import Attempt, Interruption, Stage
from scalingsweep.planning.outcomes import advance
from tests.simulator import NOW

SPEC = Spec.model_validate({"budgets": [6e9], "trainer": {"maxRetries": 2, "startTimeoutSeconds": 60}})
RUN = RunRow(name="run", budget=6e9, flops=6e9, params=1e4, tokens=1e5).started()
WAITING = Attempt("run", 1, Stage.WAITING)
FAILED = replace(WAITING, stage=Stage.FAILED)
NO_IMAGE = replace(WAITING, reason=Reason.IMAGE_UNAVAILABLE)


def after(attempt, task=RUN, set_up_works=False, seconds=0):
    return advance(task, attempt, SPEC, set_up_works, NOW + timedelta(seconds=seconds))[0]


def evicted(times):
    return replace(WAITING, interruptions=tuple(Interruption(NOW + timedelta(each)) for each in range(times)))


@pytest.mark.parametrize(
    ("attempt", "state", "reason", "failures", "flops_lost"),
    [
        (evicted(MAX_RESTARTS), State.RUNNING, None, None, None),
        (evicted(MAX_RESTARTS + 1), State.FAILED, Reason.TOO_MANY_RESTARTS, 3, 6e9),
        (replace(FAILED, reason=Reason.POD_REFUSED), State.FAILED, Reason.POD_REFUSED, 3, None),
        (FAILED, State.PENDING, Reason.CRASHED, 1, 6e9),
        (replace(FAILED, output='{"tokensDone": 1000}'), State.PENDING, Reason.CRASHED, 1, 6e7),
        (replace(WAITING, stage=Stage.INTERRUPTED), State.PENDING, None, None, None),
        (replace(NO_IMAGE, outdated=True), State.PENDING, None, None, None),
        (replace(WAITING, stage=Stage.RUNNING, outdated=True), State.RUNNING, None, None, None),
        (NO_IMAGE, State.RUNNING, Reason.IMAGE_UNAVAILABLE, None, None),
    ],
)
def test_what_a_fault_costs(attempt, state, reason, failures, flops_lost):
    run = after(attempt)
    assert (run.state, run.reason, run.failures, run.flops_lost) == (state, reason, failures, flops_lost)


def test_a_run_fails_for_good_when_its_retries_are_used():
    run, states = RUN, []
    for number in 1, 2, 3:
        run = after(replace(FAILED, number=number), run.started())
        states.append(run.state)
    assert (states, run.flops_lost) == ([State.PENDING, State.PENDING, State.FAILED], 3 * 6e9)


def test_a_crash_of_the_first_task_is_blamed_on_the_data():
    task = after(FAILED, Task(name="run").started())
    assert (task.state, task.reason) == (State.FAILED, Reason.BAD_DATA)


def test_only_a_set_up_that_has_never_worked_times_out():
    held_up = after(NO_IMAGE)
    assert after(NO_IMAGE, held_up, seconds=59) == held_up
    assert after(NO_IMAGE, held_up, seconds=60).state is State.FAILED
    assert after(NO_IMAGE, held_up, set_up_works=True, seconds=60) == held_up


def test_a_wait_for_a_gpu_neither_times_out_nor_counts_towards_the_timeout():
    no_gpu = replace(WAITING, reason=Reason.NO_GPU)
    held_up = after(no_gpu)
    assert after(no_gpu, held_up, seconds=600) == held_up
    assert after(NO_IMAGE, held_up, seconds=600).state is State.RUNNING
