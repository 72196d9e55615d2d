"""A run that outgrows one Temporal execution."""

from kit import END, action, eventually, gate, script, section, var, workflow
from statemark.project.root import project_at
from statemark_temporal import Address, Cluster

from tests.cluster.histories import assert_replays, handle_of

HANDLERS = """
class Handlers:
    scripts = {"touch": lambda values: 0}

    def work(self, step):
        is_first = step.values["item"] == 0 and not step.feedback
        return {"choice": "check", "outputs": {"size": -1 if is_first else 1}}
"""


def test_5000_steps_continue_as_new_with_their_stack_and_lag_records(project, deploy):
    rule = {"require": "size > 0", "layer": "validation"}
    touch = section(
        "Touch",
        "run_script",
        code="exit 1",
        goto_on_success="end",
        goto_on_failure="end",
    )
    padding = [
        section(
            f"N{n}",
            "set",
            with_={"size": "size"},
            next=f"n{n + 1}" if n < 5 else "touch",
        )
        for n in range(6)
    ]
    project.add(
        "item",
        workflow(
            action("Work", "check", outputs={"size": "int"}),
            gate("Check", "n0", rule),
            *padding,
            touch,
            END,
            inputs={"item": "int"},
            outputs={"size": "int"},
        ),
    )
    each = section(
        "Each",
        "call",
        workflow="item",
        for_each={"item": "items"},
        save={"sizes": "size"},
        goto_on_success="review",
    )
    items = {"items": {"type": "list", "items": "int"}}
    project.add(
        "all",
        workflow(
            each,
            action("Review", "end"),
            section("End", "finish", with_={"total": "sum(sizes)"}),
            inputs=items,
            outputs={"total": "int"},
        ),
    )
    top = section(
        "All",
        "call",
        workflow="all",
        with_={"items": "items"},
        save={"total": "total"},
        goto_on_success="end",
    )
    project.add("w", workflow(top, END, inputs=items, outputs={"total": "int"}))
    project.write("app.py", HANDLERS)
    deploy("--handlers", "app:Handlers")

    settings = project_at(project.root)
    with Cluster(
        Address(settings.temporal_address, task_queue=settings.temporal_task_queue)
    ) as cluster:
        run = cluster.start("w", {"items": list(range(500))})
        assert (run.step, run.to_json()["stack"]) == ("review", ["w", "all"])
        assert run.next("end").outputs == {"total": 500}
        assert sum(event["event"] == "visit" for event in run.log()) > 5000
        executions = cluster.client.count_workflows(
            f"WorkflowId = '{cluster.address.workflow_id(run.id)}'"
        )
        assert cluster.wait(executions).count > 1
    report = eventually(lambda: (found := project.json("report"))["finished"] and found)
    assert [
        (each["set_by"], each["found_by"], each["lag"]) for each in report["errors"]
    ] == [("work", "check", 1)]


BRIEF = """
from statemark_temporal import serve

serve.__kwdefaults__["most_history"] = 30
Handlers = object
"""
PADDING = [
    *(script(f"S{n}", "true", f"s{n + 1}") for n in range(6)),
    action("S6", "end"),
]


def test_a_failed_notify_is_tried_again_after_continuing_as_new(
    project, deploy, connect
):
    project.add("w", workflow(action("Ask", "s0", kind="ask_human"), *PADDING, END))
    project.write("app.py", BRIEF)
    notify = 'notify = ["sh", "-c", "test -e up && cat >> told"]'
    deploy("--handlers", "app:Handlers", settings=notify)
    cluster = connect()
    run = cluster.start("w")
    ticket, first = run.ticket, cluster.describe(run.id)[0].run_id
    assert run.resolve("s0", by="Kim").step == "s6"
    ended = cluster.wait(handle_of(cluster, run.id, first).describe())
    assert ended.status.name == "CONTINUED_AS_NEW"
    project.write("up", "")
    eventually(lambda: f'"{ticket}"' in project.read("told"))
    assert_replays(cluster, run.id)


def test_a_run_too_large_to_continue_as_new_notifies_its_stop(project, deploy, connect):
    noise = "head -c 900000 /dev/urandom | base64"
    steps = [
        script("A", noise, "b", save_stdout_to="a"),
        script("B", noise, "s0", save_stdout_to="b"),
        *PADDING[:-1],
        action("S6", "end", text=f"{var('a')} {var('b')}"),
    ]
    project.add("w", workflow(*steps, END))
    project.write("app.py", BRIEF)
    deploy("--handlers", "app:Handlers", settings='notify = "tee -a told"')
    cluster = connect()
    run = cluster.start("w")
    assert "too large" in run.stop["message"]
    eventually(lambda: f'"{run.ticket}"' in project.read("told"))
    assert_replays(cluster, run.id)
