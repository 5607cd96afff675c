"""A sweep that an earlier release began on a cluster opens whole, and goes on under this operator.

Each file in `stored_on_cluster` has what the API server held part of the way through a sweep: the sweep,
its ConfigMaps, and a Job with its running pod. These files are never regenerated.
"""

import asyncio
import json
import random
from pathlib import Path

import pytest

from scalingsweep.api.contract import RESULT_FILE
from scalingsweep.api.status import Phase
from scalingsweep.api.sweep import PLURAL, ScalingSweep
from scalingsweep.controller import names
from scalingsweep.controller.client import Client, version_of
from scalingsweep.controller.records import read_results
from tests.histories.api_server import ApiServer
from tests.histories.job_controller import JobController
from tests.histories.kubelet import Kubelet, attempt_of
from tests.histories.network import Transport
from tests.histories.process import Process
from tests.histories.virtual_time import VirtualLoop

STORED = Path(__file__).parent / "stored_on_cluster"


@pytest.fixture(params=sorted(STORED.iterdir()), ids=lambda path: path.stem)
def server(request):
    server = ApiServer()
    for plural, objects in json.loads(request.param.read_text()).items():
        server.objects[plural] = {each["metadata"]["name"]: each for each in objects}
        server.version = max(server.version, *map(version_of, objects))
    return server


@pytest.fixture
def chance():
    return random.Random(0)


@pytest.fixture
def run(chance):
    with asyncio.Runner(loop_factory=lambda: VirtualLoop(chance)) as runner:
        yield runner.run


def sweep_in(server):
    return ScalingSweep.model_validate(server.list(PLURAL)[0])


def test_its_status_and_results_open_whole(server, chance, run):
    sweep = sweep_in(server)
    assert sweep.status.to_dict() == server.list(PLURAL)[0]["status"]
    results = run(read_results(Client(Transport(server, chance)), sweep.metadata))
    assert {name: result.to_dict() for name, result in results.items()} == {
        each["metadata"]["labels"][names.RUN_LABEL]: json.loads(each["data"][RESULT_FILE])
        for each in server.list("configmaps")
    }
    losses = {row.name: row.loss for row in sweep.status.runs if row.trained}
    assert losses and losses == {name: result.loss for name, result in results.items()}


def test_it_keeps_its_running_job_and_starts_only_the_other_runs(server, chance, run):
    before, started = sweep_in(server).status, []
    (pod,) = server.list("pods")
    kubelet = Kubelet(server, chance, pod["status"]["containerStatuses"][0]["imageID"])
    JobController(server, kubelet, chance)
    server.watchers["jobs"].append(lambda event, job: event == "ADDED" and started.append(attempt_of(job)))

    async def go_on():
        process = Process(server, chance)
        await asyncio.sleep(10)
        assert (server.list("pods"), started) == ([pod], [])
        kubelet.start(pod)
        await asyncio.sleep(100)
        process.kill()

    run(go_on())
    after = sweep_in(server).status
    assert after.phase is Phase.SUCCEEDED
    assert {row for row in before.runs if row.trained} < set(after.runs)
    assert sorted(started) == sorted((row.name, 1) for row in before.runs if not row.attempts)
