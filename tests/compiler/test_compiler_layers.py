"""The compiler's imports point one way."""

from graphlib import TopologicalSorter

from test_layers import imports, modules_in

MODULES = modules_in("compiler")
GRAPH = {
    name: {each.module for each in imports(file)} & MODULES.keys()
    for name, file in MODULES.items()
}


def within(names, *packages):
    prefixes = tuple(f"statemark_compiler.{each}." for each in packages)
    return [name for name in names if f"{name}.".startswith(prefixes)]


def test_no_imports_form_a_cycle():
    assert set(TopologicalSorter(GRAPH).static_order()) == GRAPH.keys()


def test_reading_and_emitting_reach_nothing_of_the_checks():
    reached = within(GRAPH, "read", "emit")
    for name in reached:
        reached += GRAPH[name] - {*reached}
    assert "statemark_compiler.model" in reached
    assert within(reached, "checks") == []
