import itertools

import pytest
from statemark.project.root import project_at
from statemark_temporal import Address, Cluster

from benchmarks.cluster_rig import Server, WorkerProcess

_queues = itertools.count()


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("temporal"))
    yield server
    server.kill()


@pytest.fixture
def deploy(project, server):
    """Points the project at a task queue of its own, and starts a worker with these options."""
    queue, workers = f"queue-{next(_queues)}", []

    def start_worker(*options, settings="", temporal_settings=""):
        table = f'[temporal]\naddress = "{server.address}"\ntask_queue = "{queue}"\n{temporal_settings}'
        project.write("statemark.toml", f"{settings}\n{table}")
        workers.append(WorkerProcess(project.root, "--lost-after", "3", *options))
        return workers[-1]

    yield start_worker
    for worker in workers:
        worker.kill()


@pytest.fixture
def connect(project, monkeypatch):
    """Gives a client, once a worker is deployed."""
    monkeypatch.chdir(project.root)
    clusters = []

    def connect():
        settings = project_at(project.root)
        queue = settings.temporal_task_queue
        clusters.append(Cluster(Address(settings.temporal_address, task_queue=queue)))
        return clusters[-1]

    yield connect
    for cluster in clusters:
        cluster.close()
