"""One HTTP server that plays the model for both Claude Code and Codex.

For each new prompt it asks `model.script(prompt)` for moves, and makes them in turn. The
last one ends the agent's turn: an `Answer`, a `Say` or a `Fail`.
"""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from typing import NamedTuple

INPUT_TOKENS, OUTPUT_TOKENS = 1000, 100  # of each reply


class Shell(NamedTuple):
    command: str


class Write(NamedTuple):
    """Make a file with the agent's own tool for edits."""

    path: str
    text: str


class Call(NamedTuple):
    """Any other tool. For Codex, `given` is JavaScript if the tool is `exec`."""

    name: str
    given: object


class Say(NamedTuple):
    text: str


class Fail(NamedTuple):
    """An error of the API."""

    status: int
    error: dict
    headers: tuple = ()


class Answer:
    """A step's answer. Outputs that it leaves out are null."""

    def __init__(self, choice, **outputs):
        self.choice, self.outputs = choice, outputs

    def fitted_to(self, schema):
        names = schema["properties"].get("outputs", {}).get("properties")
        outputs = {"outputs": dict.fromkeys(names) | self.outputs} if names else {}
        return {"choice": self.choice, "note": ""} | outputs


class Turn(NamedTuple):
    """A prompt that the model got."""

    prompt: str
    request: dict  # with all of the conversation before it
    results: list  # what its tool calls gave

    def remembers(self, text):
        return text in json.dumps(self.request).replace(json.dumps(self.prompt), "")


class Model(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script = None
        self.turns, self.errors, self.paths = [], [], set()
        self._after = {}  # by a tool call's id, its turn and the moves that are left
        self._ids, self._lock = count(), threading.Lock()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def play(self, *turns):
        """Give each list of moves to the next prompt, whatever it says."""
        left = list(turns)
        self.script = lambda prompt: left.pop(0)

    def play_steps(self, steps):
        """Give each step the moves under its title, or what a function makes of its prompt."""

        def script(prompt):
            titles = re.findall(r"^# (.*)", prompt, re.MULTILINE)
            known = [each for each in titles if each in steps]
            assert known, f"No moves for:\n{prompt}"
            moves = steps[known[0]]
            return moves(prompt) if callable(moves) else moves

        self.script = script

    def next_move(self, dialect, request):
        with self._lock:
            prompt, call, result = dialect.read(request)
            turn, moves = self._after.get(call, (None, []))
            if prompt is not None and not moves:
                self.turns.append(turn := Turn(prompt, request, []))
                moves = self.script(prompt)
            else:
                turn.results.append(result)
            move, *rest = moves or [Say("Done.")]
            name = f"call_{next(self._ids)}"
            self._after[name] = turn, rest
            return move, name


class _Anthropic:
    @staticmethod
    def read(request):
        """The last message's prompt, and the id and result of its tool call. It may have both."""
        *_, last = (each for each in request["messages"] if each["role"] == "user")
        if isinstance(last["content"], str):
            return last["content"], None, None
        prompt = call = result = None
        for block in last["content"]:
            if block["type"] == "tool_result":
                call, result = block["tool_use_id"], _text(block["content"])
            elif not block["text"].startswith("<system-reminder>"):
                prompt = block["text"]
        return prompt, call, result

    @staticmethod
    def events(move, name, request):
        match move:
            case Shell(command):
                move = Call("Bash", {"command": command})
            case Write(path, text):
                move = Call("Write", {"file_path": path, "content": text})
            case Answer():
                tools = {each["name"]: each for each in request["tools"]}
                schema = tools["StructuredOutput"]["input_schema"]
                move = Call("StructuredOutput", move.fitted_to(schema))
        if isinstance(move, Say):
            block, reason = {"type": "text", "text": ""}, "end_turn"
            delta = {"type": "text_delta", "text": move.text}
        else:
            block = {"type": "tool_use", "id": name, "name": move.name, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(move.given)}
            reason = "tool_use"
        message = {"id": f"msg_{name}", "type": "message", "role": "assistant"}
        message |= {"model": request["model"], "content": []}
        message["usage"] = {"input_tokens": INPUT_TOKENS, "output_tokens": 0}
        return {
            "message_start": {"message": message},
            "content_block_start": {"index": 0, "content_block": block},
            "content_block_delta": {"index": 0, "delta": delta},
            "content_block_stop": {"index": 0},
            "message_delta": {
                "delta": {"stop_reason": reason},
                "usage": {"output_tokens": OUTPUT_TOKENS},
            },
            "message_stop": {},
        }


class _OpenAI:
    @staticmethod
    def read(request):
        *_, last = (
            each
            for each in request["input"]
            if each.get("role") == "user" or "output" in each
        )
        if "output" in last:
            return None, last["call_id"], _text(last["output"])
        return last["content"][-1]["text"], None, None

    @staticmethod
    def events(move, name, request):
        match move:
            case Shell(command):
                given = json.dumps({"cmd": command, "yield_time_ms": 30_000})
                call = f"text(await tools.exec_command({given}))"
                move = Call("exec", f'// @exec: {{"yield_time_ms": 60000}}\n{call}')
            case Write(path, text):
                lines = "".join(f"+{line}\n" for line in text.splitlines())
                patch = f"*** Begin Patch\n*** Add File: {path}\n{lines}*** End Patch"
                call = f"text(await tools.apply_patch({json.dumps(patch)}))"
                move = Call("exec", call)
            case Answer():
                schema = request["text"]["format"]["schema"]
                move = Say(json.dumps(move.fitted_to(schema)))
        if isinstance(move, Say):
            content = [{"type": "output_text", "text": move.text}]
            item = {"type": "message", "role": "assistant", "content": content}
        elif move.name == "exec":
            item = {"type": "custom_tool_call", "input": move.given}
            item |= {"call_id": name, "name": "exec"}
        else:
            namespace, _, tool = move.name.rpartition(".")
            item = {"type": "function_call", "arguments": json.dumps(move.given)}
            item |= {"call_id": name, "name": tool, "namespace": namespace or None}
        usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
        usage["total_tokens"] = INPUT_TOKENS + OUTPUT_TOKENS
        return {
            "response.created": {"response": {"id": name}},
            "response.output_item.done": {"item": item},
            "response.completed": {"response": {"id": name, "usage": usage}},
        }


def _text(content):
    if isinstance(content, str):
        return content
    return "\n".join(each.get("text") or json.dumps(each) for each in content)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.paths.add(self.path)
        dialects = {"/v1/messages": _Anthropic, "/v1/responses": _OpenAI}
        dialect = dialects.get(self.path.partition("?")[0])
        if dialect is None:
            return self.send_error(404)
        try:
            move, name = self.server.next_move(dialect, request)
            events = (
                {} if isinstance(move, Fail) else dialect.events(move, name, request)
            )
        except Exception as error:  # noqa: BLE001 - the fixture raises it
            self.server.errors.append(error)
            move = Fail(400, {"type": "invalid_request_error", "message": repr(error)})
        if isinstance(move, Fail):
            body = json.dumps({"type": "error", "error": move.error})
            return self._send(move.status, "application/json", body, move.headers)
        stream = "".join(
            f"event: {kind}\ndata: {json.dumps({'type': kind} | data)}\n\n"
            for kind, data in events.items()
        )
        self._send(200, "text/event-stream", stream)

    def _send(self, status, kind, body, headers=()):
        self.send_response(status)
        own = ("content-type", kind), ("content-length", str(len(body.encode())))
        for header in (*own, *headers):
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass
