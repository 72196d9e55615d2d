"""What a workflow is made of. Nothing here runs one."""

from ..lazy import defer

defer(globals(), "headers module_warnings readings")
