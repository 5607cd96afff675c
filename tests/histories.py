"""A world that misbehaves at random around the real `decide`, and what must hold in it all the same."""

import json
import random
from dataclasses import replace
from datetime import timedelta
from functools import cache

from scalingsweep.api.reasons import Reason
from scalingsweep.api.spec import Spec
from scalingsweep.api.status import Phase, Status
from scalingsweep.api.task import State
from scalingsweep.planning.decide import decide
from scalingsweep.planning.observations import Attempt, Interruption, Observations, Stage
from tests.simulator import NOW, attempt_at, simulate

BUDGETS = (1e18, 1e19)
CAPS = (1e20, 2e18, 2e20)


@cache
def spec_of(budgets, own_trainer, cap=None, parallelism=4, suspend=False, retries=2):
    trainer = {"command": ["train"] if own_trainer else None, "maxRetries": retries}
    scale = 1 if own_trainer else 1e-8
    fields = {"budgets": [scale * budget for budget in budgets], "sizesPerBudget": 2, "extraSizes": 1}
    if cap:
        fields = {"totalFlops": scale * cap, "forecast": {"flops": [scale * 1e21]}}
    return Spec.model_validate(fields | {"parallelism": parallelism, "suspend": suspend, "trainer": trainer})


@cache
def undisturbed(budgets, own_trainer, cap=None):
    return simulate(spec_of(budgets, own_trainer, cap))


class History:
    STEPS = 4, 24

    def __init__(self, seed):
        self.chance = random.Random(seed)
        self.settings = {"budgets": BUDGETS[:1], "own_trainer": seed % 4 > 0, "parallelism": 1 + seed % 3}
        self.status, self.now = Status(), NOW
        self.jobs = {}  # the truth: each Job's task and attempt
        self.view = {}  # what the operator believes, which lags
        self.recorded = {}

    def play(self):
        faults = (self.evict, self.crash, self.delete, self.edit, self.hold_up)
        for _ in range(self.chance.randint(*self.STEPS)):
            self.chance.choice(
                (self.reconcile_badly, self.reconcile_badly, self.advance, self.chance.choice(faults))
            )()
        self.settings |= {"suspend": False, "retries": 10}
        for _ in range(200):
            self.view = {name: attempt for name, (_, attempt) in self.jobs.items()}
            self.reconcile()
            if not self.jobs and self.status.phase in (Phase.SUCCEEDED, Phase.FAILED):
                if self.settings["retries"] == 20 or all(task.trained for task in self.status.tasks):
                    return self.check_end()
                self.settings["retries"] = 20  # the user retries what failed
            for name in list(self.jobs):
                self.finish(name)
        raise AssertionError("it never ends")

    def check_end(self):
        expected = undisturbed(self.settings["budgets"], self.settings["own_trainer"])
        losses = {run.name: run.loss for run in self.status.runs}
        assert self.status.phase is Phase.SUCCEEDED
        assert {run.name: run.loss for run in expected.runs}.items() <= losses.items()
        assert self.recorded == losses
        if len(losses) == len(expected.runs):
            assert self.status.laws == expected.laws

    def reconcile(self, acts=lambda: True):
        spec = spec_of(**self.settings)
        self.now += timedelta(seconds=1)
        decision = decide(spec, self.status, Observations(self.now, tuple(self.view.values())))
        if not acts():
            return  # the operator died, or its status was stale and the write was refused
        self.status = decision.status
        assert not decision.results.keys() & self.recorded.keys(), "a run was recorded twice"
        self.recorded |= {name: result.loss for name, result in decision.results.items()}
        assert self.recorded == {run.name: run.loss for run in self.status.runs if run.trained}, (
            "a run was lost"
        )
        for task in filter(lambda _: acts(), decision.start):
            assert task.state is State.RUNNING and task.name not in self.recorded
            assert task.name not in self.jobs, "a run was doubled"
            self.view[task.name] = Attempt(task.name, task.attempts, Stage.WAITING)
            self.jobs[task.name] = task, self.view[task.name]
            assert sum(attempt.live for _, attempt in self.jobs.values()) <= spec.parallelism
            assert not spec.suspend
        for attempt in filter(lambda _: acts(), decision.stop):
            self.delete(attempt.name)

    def reconcile_badly(self):
        for name in sorted(self.view.keys() | self.jobs.keys()):
            if self.chance.random() < 0.6:
                self.view.pop(name, None)
                self.view |= {name: self.jobs[name][1]} if name in self.jobs else {}
        self.reconcile(acts=lambda: self.chance.random() < 0.85)

    def some_live_job(self):
        return self.chance.choice(
            [name for name, (_, attempt) in self.jobs.items() if attempt.live] or [None]
        )

    def change(self, name, **changes):
        if name:
            self.jobs[name] = self.jobs[name][0], replace(self.jobs[name][1], **changes)

    def advance(self):
        if self.chance.random() < 0.3:
            self.change(self.some_live_job(), stage=Stage.RUNNING, reason=None)
        elif name := self.some_live_job():
            self.finish(name)

    def finish(self, name):
        task, attempt = self.jobs[name]
        if attempt.stopping:
            del self.jobs[name]
        elif attempt.live:
            self.change(name, stage=Stage.FINISHED, output=attempt_at(task).output, reason=None)

    def evict(self):
        if name := self.some_live_job():
            note = self.chance.choice(["", json.dumps({"tokensDone": self.chance.randrange(100)})])
            stage = self.chance.choice([Stage.WAITING, Stage.INTERRUPTED])
            self.now += timedelta(seconds=1)
            self.change(
                name,
                stage=stage,
                interruptions=(*self.jobs[name][1].interruptions, Interruption(self.now, note)),
            )

    def crash(self):
        failure = self.chance.choice(
            [
                {"stage": Stage.FAILED, "reason": Reason.CRASHED},
                {"stage": Stage.FAILED, "reason": Reason.POD_REFUSED},
                {"stage": Stage.FINISHED, "output": "{"},
            ]
        )
        self.change(self.some_live_job(), **failure)

    def hold_up(self):
        reason = self.chance.choice([Reason.NO_GPU, Reason.IMAGE_UNAVAILABLE])
        self.change(
            self.some_live_job(), stage=Stage.WAITING, reason=reason, outdated=self.chance.random() < 0.2
        )
        self.now += timedelta(seconds=self.chance.choice([1, 200]))

    def delete(self, name=None):
        name = name or self.chance.choice([*self.jobs, None])
        if name in self.jobs and self.jobs[name][1].live:
            self.change(name, stopping=True)  # its pod takes a while to go
        else:
            self.jobs.pop(name, None)

    def edit(self):
        options = self.options()
        field = self.chance.choice(list(options))
        self.settings[field] = self.chance.choice(options[field])

    def options(self):
        return {
            "budgets": [BUDGETS[:1], BUDGETS[1:], BUDGETS],
            "parallelism": [1, 2, 5],
            "suspend": [True, False],
            "retries": [0, 1, 3],
        }


class SelfDesignedHistory(History):
    """Also keeps its own account of the FLOPs that are spent or under way."""

    STEPS = 20, 250

    def __init__(self, seed):
        super().__init__(seed)
        self.settings |= {"cap": CAPS[0], "parallelism": 2 + seed % 7}
        self.gentle = seed % 3 == 0  # nothing fails and the cap stays, so the runs must stay too
        self.lost = 0

    def options(self):
        options = super().options()
        del options["budgets"]
        return options if self.gentle else options | {"cap": CAPS}

    def crash(self):
        if not self.gentle:
            super().crash()

    def hold_up(self):
        self.change(self.some_live_job(), stage=Stage.WAITING, reason=Reason.NO_GPU)

    def reconcile(self, acts=lambda: True):
        before, seen = self.status, dict(self.view)
        super().reconcile(acts)
        if self.status is before:
            return
        for run in before.runs:
            attempt = seen.get(run.name)
            if attempt and (run.state, run.attempts) == (State.RUNNING, attempt.number):
                self.lost += run.flops * (attempt.reason is Reason.CRASHED or attempt.output == "{")
        running = sum(run.flops for run in self.status.runs if run.state is State.RUNNING)
        spent = sum(run.flops for run in self.status.runs if run.trained) + self.lost
        assert not running or spent + running <= spec_of(**self.settings).total_flops, "the cap was passed"

    def check_end(self):
        assert self.recorded == {run.name: run.loss for run in self.status.runs if run.trained}
        assert all(run.trained or run.reason == Reason.OVER_CAP for run in self.status.runs)
        # A cap that is lowered early enough has room for no run.
        assert self.status.phase is (Phase.SUCCEEDED if self.recorded else Phase.FAILED)
        if self.gentle:
            expected = undisturbed(BUDGETS, self.settings["own_trainer"], CAPS[0])
            assert self.recorded == {run.name: run.loss for run in expected.runs}
            assert self.status.laws == expected.laws


def play(seeds, monkeypatch):
    from scalingsweep.laws import analysis

    def once_for_each_set_of_runs(fit):
        fits = {}

        def remembered(screened, *arguments, **options):
            key = tuple((run.cell, run.loss, run.budget) for run in screened.to_fit)
            return fits.get(key) or fits.setdefault(key, fit(screened, *arguments, **options))

        return remembered

    for name in "analyse", "fit_quickly":
        monkeypatch.setattr(analysis, name, once_for_each_set_of_runs(getattr(analysis, name)))
    for seed in seeds:
        try:
            # A self-designed history takes about a hundred times as long.
            (SelfDesignedHistory if seed % 101 == 0 else History)(seed).play()
        except AssertionError as error:
            raise AssertionError(f"seed {seed}: {error}") from error
