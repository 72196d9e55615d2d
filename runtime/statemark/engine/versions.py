"""A workflow that joins a run under way calls the versions that the run has already."""

from .context import Context


def with_pinned_callees(
    context: Context, entry: str, program: dict[str, str]
) -> dict[str, str]:
    pinned = context.heap.get(context.call["workflow"]["program"])
    if not any(name in pinned for name in program if name != entry):
        return program
    program = program | pinned | {entry: program[entry]}
    names = [entry]
    for name in names:
        callees = context.load(program[name]).callees
        names += [each for each in callees if each not in names]
    return {name: program[name] for name in names}
