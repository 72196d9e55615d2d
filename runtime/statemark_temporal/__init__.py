"""statemark's engine on Temporal. Install it with the extra `temporal`.

A run is one Temporal `workflow`, whose `loop` is the engine's transaction loop with an activity
for each effect. The `worker` performs those. A `client` sends the engine's commands as `orders`,
and `remote` shows the run from a copy of its state.

Temporal replays the workflow's code against each open run's history: see `patches`.
"""

from statemark.runner.host import Host

from .client import Cluster
from .connection import Address
from .worker import serve

__all__ = ["Address", "Cluster", "Host", "serve"]
