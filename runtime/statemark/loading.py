"""The loaders that a `Machine` or a `Host` may be given."""

from .project.loading import DefaultLoader, GeneratedLoader
from .project.modules import Loader

__all__ = ["DefaultLoader", "GeneratedLoader", "Loader"]
