"""Small random programs and edits to them. A workflow is a dict of its config keys."""

import copy
from itertools import pairwise

from kit import action, section, var, verify, workflow

CONDITIONS = ["a > 0", "a > 1", "a < 2", "b > 0", "b < 2", "b == 1", "a <= b", "a != b"]
SUMS = ["0", "1", "2", "a", "b", "2 - a", "2 - b"]
# A script is a Python expression for its exit code. `luck` stands for the world outside.
SCRIPTS = ["0", "luck", "1 - luck", "a", "b", "a * luck"]
ROUTES = ("next", "otherwise", "goto_on_success", "goto_on_failure")
VERIFY_KEYS = ("code", "retries", "verify_on")
KINDS = ["branch", "branch", "set", "run_script", "request_action", "output", "gate"]


def number(rng):
    return {"type": "int", **rng.choice([{}, {}, {"max": 1}, {"min": 1}])}


def new_step(rng, kind, onward, anywhere):
    name, aside = rng.choice("ab"), rng.choice(anywhere)
    if kind in ("request_action", "ask_human"):
        keys = {"choices": sorted({onward, rng.choice([onward, aside])})}
        keys |= rng.choice([{}, {"outputs": {name: number(rng)}}])
        if kind == "request_action" and rng.random() < 0.6:
            keys |= {"code": rng.choice(SCRIPTS), "retries": 0, "verify_on": [onward]}
    elif kind == "branch":
        routes = rng.sample([onward, aside], 2)
        arm = {"if": rng.choice(CONDITIONS), "goto": routes[0]}
        keys = {"when": [arm], "otherwise": routes[1]}
    elif kind == "set":
        keys = {"with": {name: rng.choice(SUMS)}, "next": onward}
        keys |= rng.choice([{}, {"outputs": {name: number(rng)}}])
    elif kind == "gate":
        keys = {"rules": [{"require": rng.choice(CONDITIONS)}], "next": onward}
    elif kind == "run_script":
        keys = {"code": rng.choice(SCRIPTS), "goto_on_success": onward}
        keys |= {"goto_on_failure": aside}
        keys |= rng.choice([{}, {"outputs": {name: number(rng)}}])
        keys |= rng.choice([{}, {"goto_on_code": {"2": rng.choice(anywhere)}}])
    elif kind == "call":
        keys = {"workflow": "inner", "with": {"a": rng.choice(SUMS)}}
        keys |= {"goto_on_success": onward}
        keys |= rng.choice([{}, {"goto_on_failure": aside}])
        loop = {"with": {}, "for_each": {"a": "[a, b]"}}
        keys |= rng.choice([{}, {"save": {name: "r"}}, {"save": {name: "r"}}, loop])
    else:
        keys = {"next": onward}
    if rng.random() < 0.1:
        keys["max_visits"] = rng.choice([1, 2])
        keys |= rng.choice([{}, {"goto_on_exhausted": rng.choice(anywhere)}])
    return {"kind": kind, **keys}


def new_workflow(rng, kinds, acts):
    names = [f"s{index}" for index in range(len(kinds))]
    place = rng.randint(len(names) // 2, len(names))
    chain = [*names[:place], *["check"] * acts, *names[place:], "end"]
    following = dict(pairwise(chain))
    steps = {
        name: new_step(rng, kind, following[name], [*chain, *["fail"] * 5])
        for name, kind in zip(names, kinds, strict=True)
    }
    if acts:
        steps["check"] = new_step(rng, "gate", "act", ["fail"])
        if rng.random() < 0.7:  # so that earlier steps are what stops a run
            steps["check"]["rules"] = [{"require": "a >= 0"}]
        steps["act"] = {
            "kind": "run_script",
            "irreversible": True,
            "code": "0",
            "goto_on_success": following["check"],
            "goto_on_failure": "fail",
        }
    steps["end"] = {"kind": "finish", "with": {"r": rng.choice(SUMS)}}
    steps["fail"] = {"kind": "finish", "outcome": "failed"}
    inputs = {"a": number(rng), "b": number(rng) | {"default": 1}}
    return {"start": chain[0], "inputs": inputs, "steps": steps}


def new_program(rng):
    kinds = rng.choices([*KINDS, "ask_human"], k=rng.randint(2, 4))
    if rng.random() < 0.5:
        return {"outer": new_workflow(rng, kinds, acts=True)}
    kinds[rng.randrange(len(kinds))] = "call"
    inner_acts = rng.random() < 0.4
    return {
        "outer": new_workflow(rng, kinds, acts=not inner_acts),
        "inner": new_workflow(rng, rng.choices(KINDS, k=2), acts=inner_acts),
    }


def route_slots(step):
    """The holder and key of each target."""
    slots = [(step, key) for key in (*ROUTES, "goto_on_exhausted") if key in step]
    slots += [(arm, "goto") for arm in step.get("when", ())]
    slots += [(step["goto_on_code"], code) for code in step.get("goto_on_code", ())]
    return slots + [(step["choices"], i) for i in range(len(step.get("choices", ())))]


def reachable(flow):
    names = [flow["start"]]
    for name in names:
        targets = (holder[key] for holder, key in route_slots(flow["steps"][name]))
        names += [each for each in dict.fromkeys(targets) if each not in names]
    return names


def edited(rng, program):
    """What sort of edit was made, and the program after it."""
    program = copy.deepcopy(program)
    flow = program[rng.choice(list(program))]
    steps, names = flow["steps"], list(flow["steps"])
    name = rng.choice(reachable(flow))
    step, slots = steps[name], route_slots(steps[name])
    kinds = KINDS + ["call"] * (flow is not program.get("inner", flow))
    given = rng.choice("ab")
    edits = [
        ("type", flow["inputs"], given, number(rng) | {"default": 1}),
        ("default", flow["inputs"]["b"], "default", rng.choice([0, 2])),
        ("start", flow, "start", rng.choice(names)),
        ("wording", step, "text", "Other words."),
    ]
    for holder, key in slots:
        edits.append(("route", holder, key, rng.choice(names)))
    if slots:
        holder, key = rng.choice(slots)
        steps["added"] = new_step(rng, rng.choice(kinds), holder[key], names)
        other = new_step(rng, rng.choice(kinds), holder[key], names)
        edits += [
            ("new step", holder, key, "added"),
            ("other step", steps, name, other),
        ]
    for arm in step.get("when", ()):
        edits += [("condition", arm, "if", rng.choice(CONDITIONS))] * 3
    for rule in step.get("rules", ()):
        edits.append(("rule", rule, "require", rng.choice(CONDITIONS)))
    for key in step.get("with", ()):
        edits += [(f"{step['kind']} value", step["with"], key, rng.choice(SUMS))] * 3
    for key in step.get("outputs", ()):
        edits += [("type", step["outputs"], key, number(rng))] * 2
        edits.append(("outputs", step, "outputs", {}))
    if "code" in step:
        edits += [("script", step, "code", rng.choice(SCRIPTS))] * 2
    if step["kind"] == "run_script":
        edits.append(("route", step, "goto_on_code", rng.choice([{}, {"1": name}])))
    if "choices" in step:
        edits += [
            ("choice", step, "choices", [*step["choices"], rng.choice(names)])
        ] * 2
    if "verify_on" in step:
        plain = {key: step[key] for key in step if key not in VERIFY_KEYS}
        edits += [("verify", steps, name, plain)]
        edits += [("verify", step, "verify_on", [rng.choice(step["choices"])])] * 2
    if "for_each" in step:
        edits += [("for_each", step["for_each"], "a", rng.choice(["[]", "[b]"]))] * 2
    if "save" in step:
        edits.append(("save", step, "save", rng.choice([{}, {given: "r"}])))
    if step["kind"] == "finish":
        other = "end" if "outcome" in step else "fail"
        edits.append(("outcome", steps, name, steps[other]))
    else:
        edits.append(("limit", step, "max_visits", rng.choice([1, 2, 3])))
    sort, holder, key, value = rng.choice(edits)
    holder[key] = value
    return sort, program


def markdown(flow):
    sections = []
    for name in reachable(flow):
        keys = dict(flow["steps"][name])
        text = keys.pop("text", "Words.")
        if "code" in keys:
            reads = [var(each) for each in "ab" if each in keys["code"].split()]
            keys["code"] = " ".join([f": '{keys['code']}'", *reads])
        if "choices" not in keys:
            sections.append(section(name, text=text, **keys))
            continue
        choices = dict.fromkeys(keys.pop("choices"))
        if "verify_on" in keys:
            text += f"\n\n{verify(keys.pop('code'))}"
            named = [each for each in keys["verify_on"] if each in choices]
            keys["verify_on"] = named or [*choices]
        sections.append(action(name, *choices, text=text, **keys))
    return workflow(*sections, inputs=flow["inputs"], outputs={"r": "int"})
