"""The trials of a sweep over `totalFlops`, a round at a time.

A round is chosen only when every earlier run has ended, from the spec and the rows alone.
"""

from collections.abc import Sequence

from scalingsweep.api.row import RunRow
from scalingsweep.api.spec import MAX_RUNS, Spec
from scalingsweep.api.status import Status
from scalingsweep.api.trial import Proposal
from scalingsweep.planning.adaptive.design_space import DesignSpace
from scalingsweep.planning.adaptive.pilot import first_pilots, larger_pilots, wider_pilots
from scalingsweep.planning.adaptive.seeds import affordable_repeats
from scalingsweep.planning.digests import is_designed
from scalingsweep.planning.measurements import screen_runs
from scalingsweep.planning.sizing import Sizer

PILOT_SHARE = 0.04  # of the cap; after that the valley is left to the fit
FULL = 0.9  # of the cap; the rest is not worth waiting another round for


def adaptive_runs(spec: Spec, sizer: Sizer, status: Status, cap: float) -> list[RunRow]:
    """The rows so far, less any that an edit rules out before they start. Once they end, another round."""
    runs = [
        run
        for run in status.runs
        if not run.verifies and (run.attempts or (run.round and sizer.has_data_for(run.tokens)))
    ]
    if not all(run.ended for run in runs):
        return runs
    if repeats := affordable_repeats(spec, sizer, runs, cap):
        return runs + repeats
    return runs if is_designed(status, spec) else runs + next_round(spec, sizer, runs, cap)


def next_round(spec: Spec, sizer: Sizer, runs: Sequence[RunRow], cap: float) -> list[RunRow]:
    """The rows to add to `runs`, which have all ended. Empty when the design is complete."""
    space = DesignSpace.of(spec, sizer, sorted(runs, key=lambda run: run.name), cap)
    number = 1 + max((run.round or 0 for run in runs), default=0)
    rows = [
        RunRow.of(trial, why, round=number)
        for proposed, why in _propose(space)
        for seed in space.seeds
        if (trial := sizer.trial(proposed.budget, proposed.params, seed)) and trial.name not in space.asked
    ]
    return rows[: max(0, MAX_RUNS - len(runs))]


def _propose(space: DesignSpace) -> list[Proposal]:
    if not space.runs:
        return first_pilots(space)
    share = space.spent / space.cap
    if share >= FULL or not any(run.trained for run in space.runs):
        return []
    if share < PILOT_SHARE and (pilots := _more_pilots(space)):
        return pilots
    # NumPy loads only when there is something to fit.
    from scalingsweep.laws.analysis import fit_quickly
    from scalingsweep.planning.adaptive.acquisition import most_informative

    if fit := fit_quickly(screen_runs(space.runs, space.sizer, self_designed=True)):
        return most_informative(space, fit)
    return larger_pilots(space, "the smaller runs support no law yet")


def _more_pilots(space: DesignSpace) -> list[Proposal]:
    if space.plateau and len({run.budget for run in space.runs if run.budget > space.plateau}) < 2:
        return larger_pilots(space, "the smaller runs did not clear the bigram floor")
    return wider_pilots(space)
