"""The names, labels and owner of everything that a sweep creates."""

from scalingsweep.api.sweep import API_VERSION, GROUP, KIND, Metadata
from scalingsweep.controller.client import Object

SWEEP_LABEL = f"{GROUP}/sweep"
UID_LABEL = f"{GROUP}/sweep-uid"
RUN_LABEL = f"{GROUP}/run"
ATTEMPT_LABEL = f"{GROUP}/attempt"
PLACEMENT_LABEL = f"{GROUP}/placement"
TRAINER_CONTAINER = "trainer"


def prefix_of(sweep: Metadata) -> str:
    """Short and free of dots, for Job names. The UID keeps it apart from every other sweep's."""
    return f"{sweep.name[:20].replace('.', '-').rstrip('-')}-{(sweep.uid or '')[:8]}"


def service_of(sweep: Metadata) -> str:
    return f"sweep-{prefix_of(sweep)}"


def selector_of(sweep: Metadata) -> dict[str, str]:
    return {UID_LABEL: sweep.uid or ""}


def owned_metadata(sweep: Metadata, name: str, labels: dict[str, str] | None = None) -> Object:
    """The garbage collector deletes it with the sweep, whether the operator is up or not."""
    owner = {
        "apiVersion": API_VERSION,
        "kind": KIND,
        "name": sweep.name,
        "uid": sweep.uid,
        "controller": True,
    }
    labels = {SWEEP_LABEL: sweep.name} | selector_of(sweep) | (labels or {})
    return {"name": name, "labels": labels, "ownerReferences": [owner]}
