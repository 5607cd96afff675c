"""The operator's metrics. A sweep's series are read from its status at each scrape, and go with it."""

from collections import Counter as Tally
from collections.abc import Callable, Iterable, Iterator, Mapping

from prometheus_client import Counter, Gauge, Histogram
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from scalingsweep.api.reasons import Reason
from scalingsweep.api.status import Phase, Status
from scalingsweep.api.sweep import Metadata
from scalingsweep.api.task import State
from scalingsweep.api.units import format_flops

RECONCILE_SECONDS = Histogram("scalingsweep_reconcile_duration_seconds", "The time that one reconcile takes.")
RECONCILE_ERRORS = Counter("scalingsweep_reconcile_errors", "Reconciles that failed and were queued again.")
LEADER = Gauge("scalingsweep_leader", "1 for the replica that acts, 0 for those that wait.")

Sample = tuple[str, Mapping[str, str], float | None]

# These have a series even at zero, so that a graph or an alert sees a wait begin.
USUAL_WAITS = (Reason.NO_GPU, Reason.UNSCHEDULABLE, Reason.QUEUED)

HELP = {
    "sweep_phase": "1 for the sweep's phase, 0 for the others.",
    "sweep_runs": "Runs by state.",
    "sweep_runs_waiting": "Tasks that are held up, by reason.",
    "sweep_spent_flops": "The FLOPs of the runs that have finished.",
    "sweep_planned_flops": "The FLOPs of all the runs planned so far.",
    "sweep_floor_loss": "The loss of a uniform guess, of unigrams and of bigrams, in nats a token.",
    "run_loss": "A finished run's validation loss, in nats a token.",
    "run_params": "A finished run's parameters.",
    "run_tokens": "A finished run's training tokens.",
    "run_flops": "A finished run's FLOPs.",
    "law_coefficient": "A coefficient of a fitted law.",
    "forecast_loss": "The loss forecast for a budget, with the bounds of its 90% interval.",
    "forecast_params": "The best size for a budget.",
    "forecast_tokens": "The best token count for a budget.",
    "forecast_flops": "The budget of a forecast.",
    "verification_loss": "The verification run's forecast loss, its 90% bounds, and the loss reached.",
}


class SweepCollector(Collector):
    def __init__(self, sweeps: Callable[[], Iterable[tuple[Metadata, Status]]]) -> None:
        self.sweeps = sweeps

    def collect(self) -> Iterable[GaugeMetricFamily]:
        families = {name: GaugeMetricFamily(f"scalingsweep_{name}", text) for name, text in HELP.items()}
        for metadata, status in self.sweeps():
            # Prometheus gives the operator's own namespace as `namespace`, so a sweep's needs another label.
            sweep = {"sweep_namespace": metadata.namespace or "", "sweep": metadata.name}
            for name, labels, value in (*_progress(status), *_answer(status)):
                if value is not None:
                    families[name].add_sample(families[name].name, {**sweep, **labels}, value)
        return families.values()


def _progress(status: Status) -> Iterator[Sample]:
    states = Tally(run.state for run in status.runs)
    waits = Tally[str](dict.fromkeys(USUAL_WAITS, 0))
    waits.update(task.reason for task in status.tasks if task.since and task.reason)
    yield from (("sweep_phase", {"phase": phase}, phase is status.phase) for phase in Phase)
    yield from (("sweep_runs", {"state": state}, states[state]) for state in State)
    yield from (("sweep_runs_waiting", {"reason": reason}, count) for reason, count in waits.items())
    yield "sweep_spent_flops", {}, status.flops_spent
    yield "sweep_planned_flops", {}, status.flops_planned
    for floor in "uniform", "unigram", "bigram":
        yield "sweep_floor_loss", {"floor": floor}, getattr(status.data, f"{floor}_loss", None)
    for run in status.runs:
        if run.loss is not None:
            role = "verification" if run.verifies else "fit"
            labels = {"run": run.name, "budget": format_flops(run.budget), "role": role}
            yield from (
                (f"run_{key}", labels, getattr(run, key)) for key in ("loss", "params", "tokens", "flops")
            )


def _answer(status: Status) -> Iterator[Sample]:
    for law, coefficients in (status.laws.to_dict() if status.laws else {}).items():
        for name, value in coefficients.items() if isinstance(coefficients, dict) else ():
            if isinstance(value, float):
                yield "law_coefficient", {"law": law, "coefficient": name}, value
    for budget, forecast in {format_flops(each.flops): each for each in status.forecasts}.items():
        losses = zip(("estimate", "low", "high"), (forecast.loss, *forecast.loss_interval), strict=True)
        yield from (("forecast_loss", {"budget": budget, "bound": bound}, loss) for bound, loss in losses)
        for key in "params", "tokens", "flops":
            yield f"forecast_{key}", {"budget": budget}, getattr(forecast, key)
    if check := status.verification:
        low, high = check.loss_interval
        kinds = {"forecast": check.forecast, "low": low, "high": high, "reached": check.loss}
        yield from (("verification_loss", {"kind": kind}, loss) for kind, loss in kinds.items())
