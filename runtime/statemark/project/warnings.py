"""The codes of the compiler's warnings, which the setting `allow` names."""

WARNINGS = (
    "unreachable-step",
    "no-exit",
    "unset-value",
    "stale-output",
    "start-mismatch",
    "goto-in-note",
    "summary-as-data",
    "late-detection",
    "dropped-fence",
    "idle-value",
    "constant-rule",
    "hidden-failure",
    "value-as-code",
    "script-folder",
    "text-as-condition",
    "line-end",
    "older-value",
    "accidental-heading",
    "unknown-interpreter",
    "unlinked-arrow",
)
