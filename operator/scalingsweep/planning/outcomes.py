"""What one attempt means for its task: a result, a retry, a wait or a failure."""

from datetime import datetime, timedelta
from typing import Any, TypeVar

from pydantic import ValidationError

from scalingsweep.api.contract import DataFacts, Progress, Result
from scalingsweep.api.reasons import SET_UP_FAULTS, Reason
from scalingsweep.api.row import RunRow
from scalingsweep.api.spec import Spec
from scalingsweep.api.task import State, Task
from scalingsweep.api.trainer import Trainer
from scalingsweep.planning.observations import Attempt, Stage
from scalingsweep.planning.results import check_as_asked, read_facts, read_result
from scalingsweep.planning.stated_data import stated_facts

MAX_RESTARTS = 20  # in a row without progress
MAX_TOKENS = 1e18  # as in a result
NO_TROUBLE = {"reason": None, "message": None, "since": None}

T = TypeVar("T", bound=Task)
Answer = Result | DataFacts


def advance(task: T, attempt: Attempt, spec: Spec, proven: bool, now: datetime) -> tuple[T, Answer | None]:
    """The task after this attempt, and its answer if that is new. `proven`: a run has finished before."""
    if attempt.number != task.attempts or task.ended:
        return task, None
    crashed = attempt.stage is Stage.FAILED and attempt.reason is Reason.CRASHED
    if spec.trainer.command and not isinstance(task, RunRow) and (crashed or attempt.stage is Stage.FINISHED):
        # An own trainer can do without the facts, as it must if its image has no shell to read them with.
        facts = stated_facts(attempt.output, spec)
        return _record(task, facts), facts
    if attempt.stage is Stage.FINISHED:
        try:
            answer = _read_answer(task, attempt.output, spec)
        except ValueError as error:
            attempt = Attempt(
                task.name, attempt.number, Stage.FAILED, attempt.output, Reason.BAD_RESULT, str(error)
            )
        else:
            # Taken even from a task that was told to stop: the work is done.
            return _record(task, answer), answer
    if task.state is State.RUNNING:
        task = _carry_on(_count_restarts(task, attempt), attempt, spec.trainer, proven, now)
    return task, None


def _read_answer(task: Task, output: str, spec: Spec) -> Answer:
    if not isinstance(task, RunRow):
        return read_facts(output)
    result = read_result(output)
    check_as_asked(result, task, spec)
    return result


def _record(task: T, answer: Answer | None) -> T:
    update: dict[str, Any] = {
        "state": State.SUCCEEDED,
        "restarts": None,
        "restarted_at": None,
        "tokens_done": None,
    }
    update |= NO_TROUBLE
    if isinstance(answer, Result):
        flops = 6 * answer.params * answer.tokens
        update |= {"params": answer.params, "tokens": answer.tokens, "flops": flops, "loss": answer.loss}
        update |= {"accuracy": answer.accuracy, "exact_match": answer.exact_match}
        if answer.diverged:
            message = Reason.DIVERGED.explain("The loss blew up.")
            update |= {"state": State.DIVERGED, "reason": Reason.DIVERGED, "message": message}
    return task.model_copy(update=update)


def _count_restarts(task: T, attempt: Attempt) -> T:
    for interruption in sorted(attempt.interruptions, key=lambda interruption: interruption.started):
        if task.restarted_at and interruption.started <= task.restarted_at:
            continue
        update: dict[str, Any] = {"restarted_at": interruption.started, "restarts": (task.restarts or 0) + 1}
        if (tokens := _tokens_done(interruption.output)) > (task.tokens_done or 0):
            update |= {"tokens_done": tokens, "restarts": None}
        task = task.model_copy(update=update)
    return task


def _tokens_done(output: str, otherwise: float = 0) -> float:
    try:
        return Progress.model_validate_json(output).tokens_done
    except ValidationError:
        return otherwise


def _carry_on(task: T, attempt: Attempt, trainer: Trainer, proven: bool, now: datetime) -> T:
    reason = attempt.reason
    if (task.restarts or 0) > MAX_RESTARTS:
        detail = f"It was interrupted {task.restarts} times in a row and made no progress."
        return _fail(_charge(task, ""), Reason.TOO_MANY_RESTARTS, detail, trainer, final=True)
    if attempt.stage is Stage.FAILED:
        reason = reason or Reason.CRASHED
        if reason is Reason.CRASHED and not isinstance(task, RunRow):
            reason = Reason.BAD_DATA
        if reason in SET_UP_FAULTS:  # it never started
            return _fail(task, reason, attempt.detail, trainer, final=True)
        return _fail(_charge(task, attempt.output), reason, attempt.detail, trainer, final=False)
    if attempt.stage is Stage.INTERRUPTED or (attempt.stage is Stage.WAITING and attempt.outdated):
        return requeue(task)
    if reason is None:
        recovered = task.since or (task.reason and attempt.stage is Stage.RUNNING)
        return task.model_copy(update=NO_TROUBLE) if recovered else task
    if task.reason != reason or task.since is None:
        task = task.model_copy(
            update={"reason": reason, "message": reason.explain(attempt.detail), "since": now}
        )
    patience = timedelta(seconds=trainer.start_timeout_seconds)
    # Once the set-up has worked, such a fault is an outage to sit out.
    if reason in SET_UP_FAULTS and not proven and now - (task.since or now) >= patience:
        return _fail(task, reason, attempt.detail, trainer, final=True)
    return task


def _charge(task: T, output: str) -> T:
    """A failed attempt has spent the whole run, unless it reported how far it got."""
    if not isinstance(task, RunRow):
        return task
    tokens = _tokens_done(output, otherwise=task.tokens)
    lost = (task.flops_lost or 0) + 6 * task.params * min(tokens, MAX_TOKENS)
    return task.model_copy(update={"flops_lost": lost})


def _fail(task: T, reason: Reason, detail: str, trainer: Trainer, final: bool) -> T:
    failures = max((task.failures or 0) + 1, trainer.max_retries + 1 if final else 0)
    state = State.FAILED if failures > trainer.max_retries else State.PENDING
    trouble = {"reason": reason, "message": reason.explain(detail), "since": None}
    return task.model_copy(update={"state": state, "failures": failures, "restarts": None} | trouble)


def requeue(task: T) -> T:
    """Back in line, at no cost in retries."""
    return task.model_copy(update={"state": State.PENDING} | (NO_TROUBLE if task.since else {}))
