"""statemark's engine on Temporal. Install it with the extra `temporal`."""

from statemark.runner.host import Host

from .client import Cluster
from .connection import Address
from .worker import serve

__all__ = ["Address", "Cluster", "Host", "serve"]
