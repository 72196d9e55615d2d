import itertools

import pytest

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
