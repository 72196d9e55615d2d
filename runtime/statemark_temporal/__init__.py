"""statemark's engine on Temporal. Install it with the extra `temporal`."""

from .client import Cluster
from .connection import Address
from .worker import serve

__all__ = ["Address", "Cluster", "serve"]
