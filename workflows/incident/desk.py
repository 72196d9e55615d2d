"""A small incident desk with pretend services, for the `incident` workflow.

The incidents are the JSON files beside this one, which never change. A repair is
a file under .statemark/incidents/; delete it to reopen the incident.
"""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

SAMPLES = Path(__file__).resolve().parent
REPAIRS = Path(".statemark/incidents")  # scripts run in the project's root
CURES = {"database": "reset_pool", "network": "reroute", "memory": "restart"}

Record = dict[str, Any]
Plan = list[dict[str, str]]


class Rejection(Exception):
    """A refusal, with the name of the workflow's value that is at fault."""

    def __init__(self, blame: str, message: str) -> None:
        super().__init__(message)
        self.blame = blame


def load(incident: str) -> Record:
    # The id is looked up and never joined to a path, so it can't name another file.
    files = {file.stem: file for file in sorted(SAMPLES.glob("*.json"))}
    if incident not in files:
        raise Rejection("incident", f"No incident {incident}. Try {', '.join(files)}.")
    record: Record = {"id": incident, "status": "open"}
    for file in (files[incident], REPAIRS / f"{incident}.json"):
        if file.exists():
            record |= json.loads(file.read_text(encoding="utf-8"))
    return record


def already_closed(record: Record) -> Rejection:
    repair = REPAIRS / f"{record['id']}.json"
    return Rejection(
        "incident", f"{record['id']} is closed. Delete {repair} to reopen it."
    )


def show(record: Record) -> None:
    # The simulation stands for the real system, which no ticket describes in full.
    visible = {key: value for key, value in record.items() if key != "simulation"}
    print(json.dumps(visible, indent=2))


def evidence(record: Record, category: str) -> None:
    """A cheap check: the log must have a line from that part of the system."""
    sources = sorted({line.partition(":")[0] for line in record["log"]})
    if category not in sources:
        raise Rejection(
            "category",
            f"The log of {record['id']} has no {category} errors."
            f" It has: {', '.join(sources)}.",
        )


def scope(record: Record, plan: Plan) -> None:
    others = sorted({action["service"] for action in plan} - {record["service"]})
    if others:
        raise Rejection(
            "plan",
            f"{record['id']} is about {record['service']},"
            f" but the plan touches {', '.join(others)}.",
        )


def rehearse(record: Record, category: str, plan: Plan) -> None:
    """Try the plan on a simulation of the service, and say which value is wrong."""
    fault, symptom = record["simulation"]["fault"], record["simulation"]["symptom"]
    if all(action["tool"] != CURES[fault] for action in plan):
        raise Rejection(
            "plan" if category == fault else "category",
            f"In a rehearsal, {record['service']} still fails: {symptom}",
        )
    if category != fault:
        raise Rejection("category", f"The plan works, but the fault is {fault}.")


def apply(record: Record, plan: Plan) -> None:
    REPAIRS.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=REPAIRS) as folder:
        draft = Path(folder, "repair")
        repair = json.dumps({"status": "closed", "applied": plan}, indent=2)
        draft.write_text(repair + "\n", encoding="utf-8")
        try:
            # A link appears whole, and only one of two racing runs can make it.
            os.link(draft, REPAIRS / f"{record['id']}.json")
        except FileExistsError:
            raise already_closed(record) from None


def plan_of(text: str) -> Plan:
    try:
        return [
            {"tool": str(action["tool"]), "service": str(action["service"])}
            for action in json.loads(text)
        ]
    except (ValueError, TypeError, KeyError):
        message = 'write it like [{"tool": "restart", "service": "search"}]'
        raise argparse.ArgumentTypeError(message) from None


def parse_arguments() -> dict[str, Any]:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    for function in (show, evidence, scope, rehearse, apply):
        command = commands.add_parser(function.__name__)
        command.set_defaults(function=function)
        command.add_argument("incident")
        if function in (evidence, rehearse):
            command.add_argument("category", choices=list(CURES))
        if function in (scope, rehearse, apply):
            command.add_argument("plan", type=plan_of)
    return vars(parser.parse_args())


def main() -> None:
    arguments = parse_arguments()
    function, incident = arguments.pop("function"), arguments.pop("incident")
    try:
        record = load(incident)
        if function is not show and record["status"] != "open":
            raise already_closed(record)
        function(record, **arguments)
    except Rejection as rejection:
        if output := os.environ.get("STATEMARK_OUTPUT"):
            Path(output).write_text(f"blame={rejection.blame}\n", encoding="utf-8")
        sys.exit(str(rejection))
    except KeyError as error:
        sys.exit(f"The record of {incident} lacks or misuses {error}.")
    except (OSError, ValueError, TypeError) as error:
        sys.exit(f"Can't handle {incident}: {error}")


if __name__ == "__main__":
    main()
