"""An event of a run's log, as a sentence."""

import json

from .state import Event


def sentence(event: Event) -> str:
    """What happened, for an event that `public` has given."""
    values = ", ".join(
        f"{name}={json.dumps(value, ensure_ascii=False)}"
        for name, value in event.get("values", {}).items()
    )
    match event:
        case {"event": "visit", "kind": kind}:
            return f"entered ({kind})"
        case {"event": "answer", "target": target}:
            note = f": {event['note']}" if "note" in event else ""
            return f"answered {event.get('name', target)}{note}"
        case {"event": "set"}:
            return f"set {values}"
        case {"event": "called"}:
            return f"started {event['workflow']} {values}".rstrip()
        case {"event": "returned", "succeeded": succeeded}:
            return "returned" if succeeded else "returned as failed"
        case {"event": "script", "timed_out": timed_out, "code": code}:
            how = "script timed out" if timed_out else f"script exited with {code}"
            return how + (f": {event['output']}" if event.get("output") else "")
        case {"event": "function", "succeeded": True}:
            return "function returned"
        case {"event": "function", "message": message}:
            return f"function failed{'; trying again' * ('again' in event)}: {message}"
        case {"event": "raised", "type": kind, "message": message}:
            return f"its handler raised {kind}: {message}".removesuffix(": ")
        case {"event": "received" | "took" as verb, "name": name, "id": event_id}:
            words = verb, "the event", name, event_id and f"({event_id})", values
            return " ".join(filter(None, words))
        case {"event": "forked", "count": number}:
            return f"forked into {number}"
        case {"event": "branch-ended", "succeeded": succeeded}:
            return "branch succeeded" if succeeded else "branch failed"
        case {"event": "joined", "failed": failed}:
            return f"joined; {failed} failed" if failed else "joined"
        case {"event": "expired", "target": target}:
            return "deadline passed" + (f"; on to {target}" if target else "")
        case {"event": "undone", "undid": step}:
            return f"undid {step}"
        case {"event": "left", "message": message}:
            return str(message)
        case {"event": "aborting", "by": by}:
            return f"abort{f' by {by}' if by else ''}: undoing first"
        case {"event": "lost", "again": again}:
            return "its result was lost" + ("; running it again" if again else "")
        case {"event": "exhausted", "target": target}:
            return f"no visits left; on to {target}"
        case {"event": "rejected", "layer": layer, "message": message}:
            return f"rejected ({layer}): {message}"
        case {"event": "back", "target": target}:
            return f"{'rewound' if event.get('rewind') else 'went back'} to {target}"
        case {"event": "stopped", "reason": reason, "message": message}:
            return f"stopped for a person ({reason}): {message}"
        case {"event": "resolved", "by": by, "choice": choice, "note": note}:
            return f"{by} answered {choice}" + (f": {note}" if note else "")
        case {"event": "corrected" | "blamed" as verb, "value": value}:
            return f"{verb} {value or 'several values'}" + (
                f": {event['message']}" if "message" in event else ""
            )
        case {"event": name, "message": message}:
            return f"{name}: {message}"
    return str(event["event"]) + (f" by {event['by']}" if event.get("by") else "")
