"""`scalingsweep plan sweep.yaml`."""

from contextlib import suppress
from pathlib import Path

from scalingsweep.api.manifest import read_manifest
from scalingsweep.api.spec import Spec
from scalingsweep.api.units import format_flops
from scalingsweep.cli.output import Format, print_json, stdout
from scalingsweep.cli.sweep_view import runs_table
from scalingsweep.local.data import local_facts
from scalingsweep.planning.errors import Unplannable
from scalingsweep.planning.preview import Preview, preview


def show_sweep_plan(path: Path, output: Format) -> None:
    plan = _preview_here(read_manifest(path).spec)
    if output is Format.json:
        print_json(plan.to_dict())
        return
    stdout.print(runs_table(plan.runs, results=False))
    runs, most = f"{len(plan.runs)} runs, {format_flops(plan.flops)} FLOPs", format_flops(plan.max_flops)
    check = (
        f" and the verification run ({format_flops(plan.verification_flops)})"
        if plan.verification_flops
        else ""
    )
    if plan.total_flops:
        stdout.print(f"The first round: {runs}. Later rounds follow from its results.")
        stdout.print(f"At most {most} FLOPs: totalFlops ({format_flops(plan.total_flops)}){check}.")
    else:
        stdout.print(f"{runs}.")
        stdout.print(f"At most {plan.max_runs} runs and {most} FLOPs, with added sizes{check}.")
    for note in plan.notes:
        stdout.print(note)


def _preview_here(spec: Spec) -> Preview:
    if spec.data.built_in:
        # Its size is known to within a few percent, which matters only to a budget that needs it all.
        with suppress(Unplannable):
            return preview(spec)
    return preview(spec, local_facts(spec))
