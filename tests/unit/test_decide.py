"""Whole sweeps and single steps through `decide`."""

import json
import math
from dataclasses import replace
from datetime import timedelta

import pytest

from scalingsweep.api.reasons import Reason
from scalingsweep.api.spec import MAX_RUNS, Spec
from scalingsweep.api.status import Phase, Status
from scalingsweep.api.task import State
from scalingsweep.planning.decide import decide
from scalingsweep.planning.failure_policy import MAX_RESTARTS
from scalingsweep.planning.observations import Attempt, Interruption, Observations, Stage, crash
from scalingsweep.planning.results import read_result
from scalingsweep.planning.retries import reset_retries
from tests.law_trainer import law
from tests.simulator import DATA, NOW, attempt_at, simulate
from tests.sweeps import manifest


def spec(**changes):
    return manifest(**changes)["spec"]


ONE_RUN = spec(budgets=[1e18], sizesPerBudget=1)


def step(fields, status, *attempts, seconds=0, image=None):
    return decide(
        Spec.model_validate(fields), status, Observations(NOW + timedelta(seconds=seconds), attempts, image)
    )


def started(fields):
    decision = step(fields, Status())
    return decision.status, decision.start[0]


def test_a_sweep_recovers_its_law_and_checks_the_forecast():
    decisions = []
    fields = spec(sizesPerBudget=5, forecast={"verify": 1e21})
    status = simulate(fields, on_decision=decisions.append)
    assert status.phase is Phase.SUCCEEDED
    assert status.laws.parametric.alpha == pytest.approx(0.34, abs=0.005)
    assert status.verification.loss == pytest.approx(status.verification.forecast, rel=0.015)
    assert status.flops_spent == pytest.approx(5 * 1.11e20 + 1e21, rel=0.001)

    launch = next(each for each in decisions if any(task.verifies for task in each.start))
    assert launch.status.verification == status.verification.model_copy(update={"loss": None})
    assert launch.status.laws == status.laws

    again = step(fields, status, seconds=100)
    assert (again.status, again.start, again.stop) == (status, (), ())
    assert Status.model_validate_json(status.to_json()) == status


def test_the_verification_run_never_feeds_a_later_fit():
    def lying(params, tokens):
        return law(params, tokens) * (2 if 6 * params * tokens > 5e20 else 1)

    status = simulate(spec(forecast={"verify": 1e21}), lying)
    refitted = simulate(spec(forecast={"verify": 1e21, "flops": [1e22]}), lying, status)
    assert (refitted.laws, refitted.verification) == (status.laws, status.verification)


@pytest.mark.parametrize("tokens_per_param", [0.5, 600])
def test_sizes_are_added_until_the_best_is_inside(tokens_per_param):
    status = simulate(spec(budgets=[1e19], tokensPerParam=tokens_per_param))
    losses = [run.loss for run in status.runs]
    assert 3 < len(losses) <= 6
    assert min(losses) not in (losses[0], losses[-1])
    assert sum(run.why is not None for run in status.runs) == len(losses) - 3


def test_added_sizes_stop_at_their_bound_and_the_gap_is_told():
    status = simulate(spec(extraSizes=2), lambda params, tokens: 2 + 100 / params**0.3)
    assert len(status.runs) == 3 * 5
    assert status.laws.isoflop is None
    assert status.condition("Fitted").message


def test_only_the_sizes_that_a_trainer_can_build_are_asked_for():
    sizes = [3e7 * 2**power for power in range(8)]
    status = simulate(spec(trainer={"sizes": sizes}, forecast={"verify": 1e21}))
    assert {run.params for run in status.runs} <= set(sizes)
    assert status.verification.loss


def test_the_status_holds_what_was_really_trained():
    (run,) = simulate(ONE_RUN, lambda *_: {"params": 1e8, "tokens": 1e9, "loss": 3}).runs
    assert (run.budget, run.flops, run.params, run.tokens) == (1e18, 6e17, 1e8, 1e9)


def test_seeds_repeat_every_run():
    status = simulate(spec(budgets=[1e18], seeds=[1, 2, 2]))
    assert sorted(run.seed for run in status.runs) == [1, 1, 1, 2, 2, 2]


def test_the_built_in_trainer_opens_the_data_before_anything_is_spent():
    fields = spec(budgets=[1e10], trainer={"command": None})
    decision = step(fields, Status())
    assert decision.status.phase is Phase.PREPARING
    assert decision.start == (decision.status.inspection,)
    failed = step(fields, decision.status, crash(decision.start[0].name, 1, 1, "empty folder")).status
    assert (failed.phase, failed.condition("Failed").reason, failed.runs) == (Phase.FAILED, "BadData", ())


def test_a_budget_that_the_data_cannot_feed_starts_nothing():
    status = simulate(spec(budgets=[1e10, 1e16], trainer={"command": None}))
    assert (status.condition("Failed").reason, status.flops_spent) == ("NotEnoughData", 0)
    assert "1e16 FLOPs" in status.condition("Failed").message


def test_no_run_passes_the_epoch_limit():
    status = simulate(spec(data={"uniqueTokens": 5e9}, forecast={"verify": 1e21}, sizesPerBudget=5))
    assert status.verification.loss
    assert max(each.tokens for each in (*status.runs, *status.forecasts)) <= 4 * 5e9 * (1 + 1e-9)


def test_a_run_that_does_not_beat_the_bigram_floor_is_flagged():
    (run,) = simulate(spec(budgets=[1e10], sizesPerBudget=1, trainer={"command": None}), lambda *_: 51).runs
    assert "bigram" in run.flag


@pytest.mark.parametrize("bad", [None, math.nan])
def test_bad_runs_do_not_end_a_sweep(bad):
    status = simulate(spec(sizesPerBudget=5, parallelism=8), lambda n, d: bad if n > 4e8 else law(n, d))
    assert status.phase is Phase.SUCCEEDED
    assert {run.state for run in status.runs if run.params > 4e8} == {
        State.FAILED if bad is None else State.DIVERGED
    }
    assert all(run.state is State.SUCCEEDED for run in status.runs if run.params <= 4e8)
    assert status.forecasts
    assert status.condition("Healthy").status == "False"


def test_a_trainer_that_always_crashes_ends_the_sweep_early_and_can_be_retried():
    fields = spec(sizesPerBudget=9, parallelism=1)
    status = simulate(fields, lambda *_: None)
    assert status.phase is Phase.FAILED
    assert sum(run.state is State.FAILED for run in status.runs) == 3
    assert simulate(fields, status=status).phase is Phase.FAILED
    assert simulate(fields, status=reset_retries(status)).phase is Phase.SUCCEEDED
    assert simulate(spec(sizesPerBudget=9, trainer={"maxRetries": 3}), status=status).progress == "27/27"


def test_restarts_are_free_while_they_make_progress_and_bounded_when_they_do_not():
    def after(notes):
        status, task = started(ONE_RUN)
        stops = tuple(Interruption(NOW + timedelta(seconds=index), note) for index, note in enumerate(notes))
        attempt = Attempt(task.name, 1, Stage.RUNNING, interruptions=stops)
        for _ in range(2):  # seeing them again counts nothing again
            status = step(ONE_RUN, status, attempt).status
        return status.runs[0]

    assert after(json.dumps({"tokensDone": 1 + done}) for done in range(100)).state is State.RUNNING
    assert after([""] * MAX_RESTARTS).failures is None
    assert after([""] * (MAX_RESTARTS + 1)).reason == Reason.TOO_MANY_RESTARTS


def test_an_image_outage_ends_a_new_sweep_but_is_sat_out_by_one_that_has_worked():
    def after_an_hour(fields, status):
        decision = step(fields, status)
        waiting = Attempt(decision.start[0].name, 1, Stage.WAITING, reason=Reason.IMAGE_UNAVAILABLE)
        return step(fields, step(fields, decision.status, waiting).status, waiting, seconds=3600).status.phase

    assert after_an_hour(ONE_RUN, Status()) is Phase.FAILED
    assert after_an_hour(spec(budgets=[1e18, 1e19], sizesPerBudget=1), simulate(ONE_RUN)) is Phase.RUNNING


def test_a_run_that_finishes_as_it_is_suspended_is_kept():
    status, task = started(ONE_RUN)
    suspended = ONE_RUN | {"suspend": True}
    decision = step(suspended, status, Attempt(task.name, 1, Stage.RUNNING))
    assert (decision.status.phase, len(decision.stop)) == (Phase.SUSPENDED, 1)
    assert step(suspended, decision.status, replace(attempt_at(task), stopping=True)).status.runs[0].loss


def test_an_edit_that_would_mix_runs_is_refused_and_can_be_taken_back():
    status = simulate(ONE_RUN)
    refused = simulate(ONE_RUN | {"model": {"contextLength": 512}}, status=status)
    assert refused.condition("Failed").message.startswith("spec.model: can't change")
    assert refused.runs == status.runs
    assert simulate(ONE_RUN, status=refused).phase is Phase.SUCCEEDED


def test_the_image_is_pinned_once_it_has_run():
    decision = step(ONE_RUN, Status(), image="old")
    assert (
        step(ONE_RUN, decision.status, attempt_at(decision.start[0]), image="new").status.pinned.image
        == "old"
    )


def test_run_names_are_stable_across_releases():
    fields = {"budgets": [1e18], "sizesPerBudget": 1, "trainer": {"command": ["train"]}}
    assert started(fields)[1].name == "c1e18-n91p3m-a885c7c6"


def test_the_largest_status_fits_in_etcd():
    budgets = [1e10 * 1.05**index for index in range(100)]
    fields = spec(
        budgets=budgets, sizesPerBudget=15, extraSizes=0, parallelism=MAX_RUNS, trainer={"command": None}
    )
    status, inspection = started(fields)
    decision = step(fields, status, attempt_at(inspection))
    crashes = (crash(task.name, 1, 1, "<\N{SNOWMAN}\0" * 700) for task in decision.start)
    status = step(fields, decision.status, *crashes).status
    assert len(status.runs) > 0.95 * MAX_RUNS
    assert len(json.dumps(status.to_dict(), separators=(",", ":")).replace("<", "\\u003c")) < 1_100_000


@pytest.mark.parametrize("loss", ["NaN", "Infinity", 'null, "diverged": true'])
def test_a_loss_that_is_no_number_means_divergence(loss):
    result = read_result(f'{{"params": 1, "tokens": 2, "loss": {loss}}}')
    assert (result.diverged, result.loss) == (True, None)


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        ("", "no result"),
        ("[" * 100_000, "not JSON"),
        ("[1]", "malformed"),
        ('{"params": 1, "tokens": 2}', "loss"),
        ('{"params": 1, "tokens": 2, "loss": "3"}', "loss"),
        ('{"params": 1, "tokens": 2, "loss": -3}', "loss"),
        ('{"params": 0, "tokens": 2, "loss": 3}', "params"),
        ('{"params": 1, "tokens": 2, "loss": 3, "version": 2}', "version"),
    ],
    ids=lambda value: value[:50],
)
def test_a_malformed_result_names_its_fault(output, cause):
    with pytest.raises(ValueError, match=cause):
        read_result(output)


def test_a_slip_in_an_optional_key_costs_only_that_key():
    result = read_result(
        '{"params": 1, "tokens": 2, "loss": 3, "mfu": NaN, "curve": [1], "seconds": 4, "mine": 5}'
    )
    assert result.to_dict() == {
        "version": 1,
        "params": 1,
        "tokens": 2,
        "loss": 3,
        "diverged": False,
        "seconds": 4,
    }


def test_a_dense_list_of_sizes_still_gives_a_wide_ladder():
    sizes = [1e7 * 1.03**power for power in range(150)]
    runs = simulate(spec(budgets=[1e18], sizesPerBudget=5, trainer={"sizes": sizes})).runs
    assert len(runs) == 5
    assert runs[-1].params / runs[0].params > 5


def test_data_that_was_too_little_is_opened_again_on_the_next_try(monkeypatch):
    fields = spec(budgets=[1e16], sizesPerBudget=1, trainer={"command": None})
    status = simulate(fields)
    monkeypatch.setitem(DATA, "uniqueTokens", 1e12)
    assert simulate(fields, status=status).phase is Phase.FAILED
    assert simulate(fields, status=reset_retries(status)).phase is Phase.SUCCEEDED
    edited = decide(Spec.model_validate(fields), status, Observations(NOW, generation=2))
    assert edited.start == (edited.status.inspection,)


def test_an_accuracy_in_percent_does_not_stop_the_fit():
    assert simulate(spec(), lambda n, d: {"loss": law(n, d), "accuracy": 55, "exactMatch": -1}).forecasts


@pytest.mark.parametrize(
    ("misreport", "cause"),
    [
        (lambda n, d: (n / 1e6, d), "91.3M params and reported 91.3."),
        (lambda n, d: (10 * n, d), "91.3M params and reported 913M."),
        (lambda n, d: (n, d / 8), "1.83B tokens and reported 228M."),
        (lambda n, d: (n, 2048 * d), "1.83B tokens and reported 3.74T."),
    ],
    ids=["millions", "another model", "one rank's tokens", "tokens times the context"],
)
def test_a_result_far_from_what_was_asked_is_a_failure(misreport, cause):
    def trainer(*asked):
        return dict(zip(("params", "tokens"), misreport(*asked), strict=True)) | {"loss": 3}

    (run,) = simulate(ONE_RUN, trainer).runs
    assert (run.state, run.reason, run.loss) == (State.FAILED, Reason.BAD_RESULT, None)
    assert cause in run.message
    assert simulate(spec(budgets=None, totalFlops=1e20), trainer).phase is Phase.FAILED


@pytest.mark.parametrize("whole", [math.floor, math.ceil])
def test_a_trainer_that_rounds_to_powers_of_two_works(whole):
    def rounding(params, tokens):
        params, tokens = (2.0 ** whole(math.log2(count)) for count in (params, tokens))
        return {"params": params, "tokens": tokens, "loss": law(params, tokens)}

    assert all(run.loss for run in simulate(spec(), rounding).runs)


def test_a_run_that_diverged_may_have_stopped_early():
    (run,) = simulate(ONE_RUN, lambda *_: {"tokens": 5, "loss": math.nan}).runs
    assert run.state is State.DIVERGED


def test_a_result_that_the_kubelet_cut_off_in_its_curve_keeps_its_loss():
    assert read_result('{"params": 1, "tokens": 2, "loss": 3.25, "curve": [{"tokens": 1, "lo').loss == 3.25
    with pytest.raises(ValueError, match="not JSON"):
        read_result('{"params": 1, "tokens": 2, "loss": 3.2')


@pytest.mark.parametrize(
    "addition", [{"budgets": [1e18, 1e19, 1e20]}, {"seeds": [0, 1]}, {"forecast": {"verify": 1e21}}]
)
def test_a_sweep_whose_added_runs_all_failed_has_failed_and_keeps_its_answer(addition):
    first = {"budgets": [1e18, 1e19], "parallelism": 8}
    before = simulate(spec(**first))
    after = simulate(spec(**first | addition), lambda *_: None, before)
    assert (after.phase, after.forecasts) == (Phase.FAILED, before.forecasts)
    assert after.progress == f"{len(before.runs)}/{len(after.runs)}"
    assert after.condition("Failed").message.startswith("Every added run failed")
    assert simulate(spec(**first | addition), status=reset_retries(after)).phase is Phase.SUCCEEDED
    assert simulate(spec(**first), status=after).phase is Phase.SUCCEEDED


def test_failed_runs_do_not_count_as_progress():
    status = simulate(spec(extraSizes=0), lambda n, d: None if n > 1e9 else law(n, d))
    assert (status.phase, status.progress) == (Phase.SUCCEEDED, "8/9")


ESCAPES = "\x1b[2J\x1b]0;title\x07\x1b]52;c;aGk=\x1b\\\x9b31mred\x1b[0m\x08\x00\x1b"


@pytest.mark.parametrize("stage", [Stage.FAILED, Stage.FINISHED, Stage.WAITING])
def test_no_message_holds_a_trainers_escape_codes(stage):
    status, task = started(ONE_RUN)
    attempt = Attempt(task.name, 1, stage, output=ESCAPES, reason=Reason.POD_STUCK, detail=ESCAPES)
    status = step(ONE_RUN, status, attempt).status
    for message in status.runs[0].message, status.condition("Healthy").message:
        assert "red\n" in message and message.replace("\n", "").isprintable()


def test_escape_codes_are_dropped_from_a_sample_and_from_what_was_stored():
    result = {"params": 1, "tokens": 2, "loss": 3, "sample": f"a\tb\n{ESCAPES}"}
    assert read_result(json.dumps(result)).sample == "a\tb\nred"
    assert (
        Status.model_validate({"inspection": {"name": "a", "message": ESCAPES}}).inspection.message == "red"
    )


def inspected(fields, **ending):
    status, task = started(fields)
    manifest = json.dumps({"vocabSize": 256, "train": {"tokens": 1e9}})
    return step(fields, status, replace(Attempt(task.name, 1, Stage.FINISHED, manifest), **ending)).status


def test_an_own_trainer_keeps_to_what_its_data_states():
    fields = spec(budgets=[1e18], sizesPerBudget=5, data={"path": "corpus"})
    status = simulate(fields, status=inspected(fields))
    assert status.data.vocab_size == 256
    assert 2e9 < max(run.tokens for run in status.runs) <= 4e9
    assert inspected(fields | {"budgets": [1e20]}).condition("Failed").reason == Reason.NOT_ENOUGH_DATA


@pytest.mark.parametrize(
    "ending", [{"output": ""}, {"stage": Stage.FAILED, "reason": Reason.CRASHED, "output": ""}]
)
def test_an_own_trainer_goes_on_when_its_data_states_nothing(ending):
    fields = spec(data={"path": "corpus"})
    status = simulate(fields, status=inspected(fields, **ending))
    assert (status.phase, status.data, status.inspection.attempts) == (Phase.SUCCEEDED, None, 1)
