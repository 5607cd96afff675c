"""The Job for one attempt of a task. A task's Jobs share one name, so it can never have two at once."""

from dataclasses import dataclass
from pathlib import PurePosixPath

from scalingsweep.api.contract import MAX_RESULT_BYTES, METRICS_PORT_VARIABLE, RESULT_VARIABLE, RUN_VARIABLE
from scalingsweep.api.spec import Spec
from scalingsweep.api.status import RunRow, Task
from scalingsweep.api.sweep import Metadata, ScalingSweep
from scalingsweep.controller import names
from scalingsweep.controller.cluster import Object
from scalingsweep.controller.merge import merge
from scalingsweep.planning.contract import INSPECTION_MODULE, TRAINER_MODULE, contract_for
from scalingsweep.planning.folders import folder_of
from scalingsweep.planning.images import image_for
from scalingsweep.planning.keeper import keeper_for
from scalingsweep.planning.resources import Resources, deadline_seconds, grace_seconds, resources_for
from scalingsweep.planning.sizing import digest
from scalingsweep.planning.stated_data import reader_for

DATA_MOUNT = PurePosixPath("/data")
STORAGE_MOUNT = PurePosixPath("/storage")
RESULT_PATH = "/dev/termination-log"
POD_MESSAGE_BYTES = 12 * 1024  # the kubelet shares this among all of a pod's containers
INJECTED_CONTAINERS = 2  # that a service mesh may add
METRICS_PORT = 9090
RENDEZVOUS_PORT = 29500
USER_ID = 65532
QUEUE_LABEL = "kueue.x-k8s.io/queue-name"
# A node with 4 cores and 16 GB for each GPU still has room for its own daemons.
CORES_PER_GPU, GIB_PER_GPU = 2, 8


@dataclass(frozen=True)
class JobDefaults:
    """What the operator was installed with."""

    image: str
    pull_secrets: tuple[str, ...] = ()
    scrape_annotations: bool = True


def placement_of(sweep: ScalingSweep) -> str:
    """A digest of what decides whether a Job can start. A waiting Job is replaced when it changes."""
    fields = {"gpus_per_run", "nodes", "tiers", "gpu_resource", "queue_name", "pod_template"}
    trainer = sweep.spec.trainer.model_dump(mode="json", include=fields, exclude_defaults=True)
    return digest([trainer, sweep.spec.storage.claim_name, sweep.status.pinned and sweep.status.pinned.image])


def job_for(sweep: ScalingSweep, task: Task, defaults: JobDefaults, one_node: bool) -> Object:
    trainer, resources = sweep.spec.trainer, resources_for(sweep.spec, task)
    name = f"{names.prefix_of(sweep.metadata)}-{task.name}"
    labels = {
        "app.kubernetes.io/name": "scalingsweep-trainer",
        names.RUN_LABEL: task.name,
        names.ATTEMPT_LABEL: str(task.attempts),
        names.PLACEMENT_LABEL: placement_of(sweep),
    }
    metadata = names.owned_metadata(sweep.metadata, name, labels)
    template = _pod_template(sweep, task, name, defaults, one_node)
    template = merge(template, trainer.pod_template or {})
    template = merge(template, _essentials(sweep, task, template, metadata["labels"]))
    if trainer.queue_name:
        metadata["labels"] = metadata["labels"] | {QUEUE_LABEL: trainer.queue_name}
    # Retries are `decide`'s. Only an eviction is the Job's to get over, even with the operator down.
    spec: Object = {"backoffLimit": 0, "podReplacementPolicy": "Failed", "template": template}
    if resources.nodes > 1:
        # torchrun's nodes restart together, so here an eviction too ends the Job.
        spec |= {"completionMode": "Indexed", "completions": resources.nodes, "parallelism": resources.nodes}
    else:
        evicted = {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]}
        spec["podFailurePolicy"] = {"rules": [evicted]}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}


def service_for(sweep: Metadata) -> Object:
    """Gives the pods of multi-node runs names in DNS."""
    spec = {"clusterIP": "None", "publishNotReadyAddresses": True, "selector": names.selector_of(sweep)}
    metadata = names.owned_metadata(sweep, f"sweep-{names.prefix_of(sweep)}")
    return {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec}


def _pod_template(
    sweep: ScalingSweep, task: Task, job_name: str, defaults: JobDefaults, one_node: bool
) -> Object:
    spec, resources = sweep.spec, resources_for(sweep.spec, task)
    volumes, mounts = _volumes(sweep, task)
    container = {
        "name": names.TRAINER_CONTAINER,
        **_command(sweep, task),
        "env": _environment(sweep, job_name, resources),
        "ports": [{"name": "metrics", "containerPort": METRICS_PORT}],
        "volumeMounts": mounts,
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "readOnlyRootFilesystem": spec.trainer.command is None,
        },
    }
    pod: Object = {
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "activeDeadlineSeconds": deadline_seconds(spec, task),
        "terminationGracePeriodSeconds": grace_seconds(task),
        "imagePullSecrets": [{"name": name} for name in defaults.pull_secrets],
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": USER_ID,
            "runAsGroup": USER_ID,
            "fsGroup": USER_ID,
            "fsGroupChangePolicy": "OnRootMismatch",
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "containers": [container],
        "volumes": volumes,
    }
    # The first Job needs no GPU, but the template may send it to the GPU nodes.
    if resources.gpus or (not isinstance(task, RunRow) and spec.trainer.gpus_per_run != 0):
        keys = sorted({"nvidia.com/gpu", spec.trainer.gpu_resource})
        pod["tolerations"] = [{"key": key, "operator": "Exists", "effect": "NoSchedule"} for key in keys]
    if resources.nodes > 1:
        pod["subdomain"] = service_for(sweep.metadata)["metadata"]["name"]
    if one_node:
        beside = {
            "topologyKey": "kubernetes.io/hostname",
            "labelSelector": {"matchLabels": names.selector_of(sweep.metadata)},
        }
        pod["affinity"] = {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [beside]}}
    scraped = defaults.scrape_annotations and isinstance(task, RunRow) and spec.trainer.command is None
    annotations = {"prometheus.io/scrape": "true", "prometheus.io/port": str(METRICS_PORT)} if scraped else {}
    return {"metadata": {"annotations": annotations}, "spec": pod}


def _essentials(sweep: ScalingSweep, task: Task, template: Object, labels: dict[str, str]) -> Object:
    """What the operator relies on, so that no pod template can undo it."""
    spec, resources = sweep.spec, resources_for(sweep.spec, task)
    storage = _storage_of(sweep.metadata)
    contract = contract_for(
        sweep.metadata.name, spec, sweep.status, task, resources, storage, _data_path(spec)
    )
    gpus = {spec.trainer.gpu_resource: str(resources.gpus_per_node) if resources.gpus else None}
    stated = _resources_in(template)
    requests = {key: value for key, value in _default_requests(resources).items() if key not in stated}
    container = {
        "name": names.TRAINER_CONTAINER,
        "image": image_for(sweep.status, task),
        "env": [
            {"name": RUN_VARIABLE, "value": _as_text(contract.to_json())},
            {"name": RESULT_VARIABLE, "value": RESULT_PATH},
        ],
        "resources": {"limits": gpus, "requests": requests | gpus},
        "terminationMessagePath": RESULT_PATH,
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }
    if spec.trainer.command and not isinstance(task, RunRow):
        container |= _command(sweep, task)  # a command in the template would start the training
    return {"metadata": {"labels": labels}, "spec": {"restartPolicy": "Never", "containers": [container]}}


def _default_requests(resources: Resources) -> dict[str, str]:
    if gpus := resources.gpus_per_node:
        return {"cpu": str(CORES_PER_GPU * gpus), "memory": f"{GIB_PER_GPU * gpus}Gi"}
    return {"cpu": "500m", "memory": "1Gi"}


def _resources_in(template: Object) -> set[str]:
    """Those that it states for the trainer's container or for the whole pod."""
    try:
        pod = template["spec"]
        stated = (each.get("resources", {}) for each in (pod, pod["containers"][0]))
        return {name for each in stated for kind in ("limits", "requests") for name in each.get(kind, ())}
    except (LookupError, TypeError, AttributeError):
        return set()  # none, or malformed, which the API server will explain


def _storage_of(sweep: Metadata) -> PurePosixPath:
    return STORAGE_MOUNT / f"{sweep.name}-{(sweep.uid or '')[:8]}"


def _data_path(spec: Spec) -> str | None:
    return str(DATA_MOUNT / (spec.data.path or "").lstrip("/")) if spec.data.claim_name else spec.data.path


def _command(sweep: ScalingSweep, task: Task) -> Object:
    spec, pinned = sweep.spec, sweep.status.pinned
    if (own := spec.trainer.command) is None:
        module = TRAINER_MODULE if isinstance(task, RunRow) else INSPECTION_MODULE
        return {"command": ["python", "-m", module]}
    if not isinstance(task, RunRow):
        return {"command": [_as_text(word) for word in reader_for(_data_path(spec) or "")]}
    keeper = keeper_for(task, folder_of(_storage_of(sweep.metadata), task), _max_result_bytes(spec))
    if spec.storage.claim_name:
        return {"command": keeper, "args": list(own)}
    # A sweep that began with no wrapper, before shapes had versions, may have an image with no shell.
    return {"command": [*keeper, *own] if pinned and pinned.shape_version else list(own)}


def _max_result_bytes(spec: Spec) -> int:
    pod = (spec.trainer.pod_template or {}).get("spec")
    lists = [pod.get(key) for key in ("containers", "initContainers")] if isinstance(pod, dict) else []
    containers = max(1, sum(len(each) for each in lists if isinstance(each, list)))
    return min(MAX_RESULT_BYTES, POD_MESSAGE_BYTES // (containers + INJECTED_CONTAINERS))


def _as_text(value: str) -> str:
    """Or the kubelet would expand $(X) in it."""
    return value.replace("$", "$$")


def _environment(sweep: ScalingSweep, job_name: str, resources: Resources) -> list[Object]:
    values = {"HOME": "/tmp", "USER": "trainer", METRICS_PORT_VARIABLE: str(METRICS_PORT)}
    sources: Object = {}
    if not resources.gpus:
        # A container that asks for no GPU may otherwise be shown all of the node's.
        values |= {"NVIDIA_VISIBLE_DEVICES": "void", "CUDA_VISIBLE_DEVICES": ""}
        sources["OMP_NUM_THREADS"] = {"resourceFieldRef": {"resource": "requests.cpu"}}
    if resources.nodes > 1 or resources.gpus > 1:
        values["PET_NPROC_PER_NODE"] = str(max(1, resources.gpus_per_node))
    if resources.nodes > 1:
        values |= {
            "PET_NNODES": str(resources.nodes),
            "PET_MASTER_ADDR": f"{job_name}-0.{service_for(sweep.metadata)['metadata']['name']}",
            "PET_MASTER_PORT": str(RENDEZVOUS_PORT),
        }
        index = "metadata.annotations['batch.kubernetes.io/job-completion-index']"
        sources["PET_NODE_RANK"] = {"fieldRef": {"fieldPath": index}}
    return [{"name": name, "value": value} for name, value in values.items()] + [
        {"name": name, "valueFrom": source} for name, source in sources.items()
    ]


def _volumes(sweep: ScalingSweep, task: Task) -> tuple[list[Object], list[Object]]:
    data = sweep.spec.data.claim_name
    # The first Job keeps nothing, and a claim that waits for its first pod would be bound to that one's node.
    storage = sweep.spec.storage.claim_name if isinstance(task, RunRow) else None
    sources: Object = {
        "scalingsweep-tmp": {"emptyDir": {}},
        "scalingsweep-shm": {"emptyDir": {"medium": "Memory"}},  # for NCCL
        "scalingsweep-storage": {"persistentVolumeClaim": {"claimName": storage}}
        if storage
        else {"emptyDir": {}},
    }
    paths = ("/tmp", "/dev/shm", str(STORAGE_MOUNT))
    mounts: list[Object] = [
        {"name": name, "mountPath": path} for name, path in zip(sources, paths, strict=True)
    ]
    if data:
        # A pod that names one claim in two volumes never starts.
        name = "scalingsweep-storage" if data == storage else "scalingsweep-data"
        sources.setdefault(name, {"persistentVolumeClaim": {"claimName": data, "readOnly": True}})
        mounts.append({"name": name, "mountPath": str(DATA_MOUNT), "readOnly": True})
    return [{"name": name} | source for name, source in sources.items()], mounts
