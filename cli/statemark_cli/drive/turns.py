"""Keep two agents that may edit from working in the same folder at once."""

from collections.abc import Callable, Collection

from statemark.engine.context import Context


class Turns:
    def __init__(self, say_once: Callable[[str], None]) -> None:
        self.say_once = say_once
        self.waiting: set[int] = set()  # the tickets whose turn has not come
        self._editing: dict[str, str] = (
            {}
        )  # by branch, the folder that its agent may edit

    def may_begin(self, place: Context, at_work: Collection[str]) -> bool:
        """Return whether the step may begin beside the agents of the branches `at_work`."""
        tools, ticket = place.step.tools, place.cursor.ticket
        may_edit = tools is None or "edit" in tools or "shell" in tools
        self._editing = {k: cwd for k, cwd in self._editing.items() if k in at_work}
        if may_edit and place.cwd in self._editing.values():
            self.waiting.add(ticket)
            self.say_once(
                "These agents take turns, as they may edit the same files. To have them overlap,"
                ' give the step that forks worktree = true, or their steps tools = ["read"].'
            )
            return False
        self.waiting.discard(ticket)
        if may_edit:
            self._editing[place.path] = place.cwd
        return True
