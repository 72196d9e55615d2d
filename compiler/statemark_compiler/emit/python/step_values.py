"""The type of `step.values` at each step, in text that grows with the workflow and no faster."""

from statemark.model.flow import Bits, Flow
from statemark.model.workflow import Edge, Step, Workflow

from .layout import call
from .records import TypeNames, camel_case

_WIDTH = 16  # the most fields, or the most bases, of one class


class StepValues:
    """A few values are listed in one class. Many make a tree of classes over their order.

    Steps share each part in which they agree, so a step adds only what differs at it.
    """

    def __init__(self, workflow: Workflow, names: TypeNames) -> None:
        self.definitions: list[str] = []
        self._names = names
        self._fields = [
            (key, names.read(key, of)) for key, of in workflow.types.items()
        ]
        self._bits = bits = Bits()
        everything, inputs = bits.of(workflow.types), bits.of(workflow.inputs)

        def sets(_: Step, edge: Edge, facts: int) -> int:
            return facts | bits.of(edge.sets) | bits.of(edge.may_set)

        def leaves_unset(_: Step, edge: Edge, facts: int) -> int:
            return facts & ~bits.of(edge.sets) | bits.of(edge.may_set + edge.unsets)

        self._ever_set = Flow(workflow, inputs, sets).facts
        self._unset = Flow(workflow, everything & ~inputs, leaves_unset).facts
        self._everything = everything
        self._span = _WIDTH
        while self._span < len(self._fields):
            self._span *= _WIDTH
        self._classes: dict[tuple[int, int, int], str] = {}

    def at(self, step: Step) -> str:
        """The name of its `TypedDict`."""
        if step.is_function:  # the checks refuse a read that may be unset
            present, unsure = self._bits.of(step.reads()), 0
        else:  # nothing is known of a step that no path reaches
            present = self._ever_set.get(step.id, self._everything)
            unsure = self._unset.get(step.id, self._everything)
        return self._class(step, 0, self._span, present & self._everything, unsure)

    def _class(
        self, step: Step, start: int, span: int, present: int, unsure: int
    ) -> str:
        """For `span` values from `start` on. The lowest bit of each set is that of `start`."""
        part = span // _WIDTH
        parts = [
            (start + at, part, bits, unsure >> at)
            for at in range(0, span, part)
            if (bits := present >> at & (1 << part) - 1)
        ]
        is_tree = part > 1 and present.bit_count() > _WIDTH
        key = (start, present, unsure & present)
        if is_tree and len(parts) == 1:
            return self._class(step, *parts[0])
        if key in self._classes:
            return self._classes[key]
        bases = [self._class(step, *each) for each in parts] if is_tree else []
        name = f"_{camel_case(step.id)}Values"
        if name in self._names.taken or start:
            name += f"_{start}_{span}"
        name = self._classes[key] = self._names.claim(name, step.id)
        self.definitions.append(
            f"{call(f'class {name}', bases)}:\n    pass"
            if bases
            else self._names.typed_dict(name, self._listed(start, present, unsure))
        )
        return name

    def _listed(self, start: int, present: int, unsure: int) -> dict[str, str]:
        fields = {}
        while lowest := present & -present:
            key, spelt = self._fields[start + lowest.bit_length() - 1]
            fields[key] = self._names.optional(spelt) if unsure & lowest else spelt
            present ^= lowest
        return fields
