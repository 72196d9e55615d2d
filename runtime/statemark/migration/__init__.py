"""Moving a run to another version of its workflows, or back to an earlier visit.

`fit` says whether a call stack fits the other version, and `risk` which changes take a person.
"""

from ..lazy import defer

defer(globals(), "migrate rewind")
