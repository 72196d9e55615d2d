"""A scenario of the fault benchmark: worktrees are made, merged and removed while a person edits.

fan ─┬ left, right   scripts that change many files
     ├ clash         a script that conflicts with left
     └ ask           for an agent; its answer brings on the merge
mend → end, and then `clean`. Every third run has a worktree of its own to merge into.
"""

import subprocess
from pathlib import Path
from typing import ClassVar

from statemark import Store

from .faults_trial import RACERS, Command, Document, Printed, Trial, is_acknowledged
from .speed_workflows import machine, step, workflow

FILES = 60  # that each of the two scripts changes, so that a merge takes a while


def _script(name: str, code: str) -> str:
    """The code may run twice, so all that it does twice is a merge's doing."""
    start = 'ulimit -S -f hard; token={{ var("token") }}'
    return "#" + step(name, "", f"```bash statemark script\n{start}\n{code}\n```")


def _side(name: str) -> str:
    return f"""mkdir -p {name}; find {name} -name 'only-*' -delete; touch "{name}/only-$token"
for n in $(seq {FILES}); do echo "$token" > "{name}/$n"; done
if ! grep -qx "$token" {name}.log; then
  {{ echo "$token"; cat {name}.log; }} > "$STATEMARK_RUN_DIR/{name}"
  mv "$STATEMARK_RUN_DIR/{name}" {name}.log
fi"""


_ROUTES = 'goto_on_success = "done"\ngoto_on_conflict = "mend"'
MAIN = workflow(
    'token = "str"',
    step("fan", f'kind = "parallel"\nworktree = true\n{_ROUTES}'),
    _script("left", f'{_side("left")}\necho "left $token" > shared'),
    _script("right", _side("right")),
    _script("clash", 'echo "clash $token" | tee shared > half'),
    "#" + step("ask", 'outputs = { word = "str" }', "Say a word."),
    step("mend", 'kind = "request_action"', '`{{ goto("done") }}`'),
)


class Worktrees(Trial):
    workflows: ClassVar = {"main": MAIN}
    most_bytes = 150_000

    def __init__(self, root: Path, seed: int) -> None:
        super().__init__(root, seed)
        self.machine = machine(root, "main")
        for name in ("left.log", "right.log", "shared", "draft"):
            (root / name).write_text("".join(f"line {n}\n" for n in range(9)))
        user = "-c", "user.name=bench", "-c", "user.email=bench@example.com"
        self._git("init", "-q", "-b", "main")
        self._git("add", "-A")
        self._git(*user, "commit", "-qm", "All")
        self.own_git, self.edits = self._own_git(), list[str]()
        self.runs, self.token, self.now = 0, "", Document()

    def _git(self, *arguments: str) -> str:
        command = ["git", "--no-optional-locks", *arguments]
        done = subprocess.run(
            command, cwd=self.root, capture_output=True, text=True, check=False
        )
        return done.stdout

    def _own_git(self) -> list[bytes]:
        names = "index", "HEAD", "refs/heads/main", "config"
        return [(self.root / ".git" / each).read_bytes() for each in names]

    @property
    def run(self) -> str:
        return f"r{self.runs + (not self.token)}"

    # Moves

    def next_command(self) -> Command:
        token = self.new_token()
        if not self.token:
            own = ["--worktree"] * (self.runs % 3 == 2)
            return Command(token, ("start", "main", f"token={token}", *own), "make")
        if self.now["status"] == "finished":
            return Command(token, ("clean", self.run), "clean")
        if self.now["step"] == "mend":
            return Command(token, ("next", self.now["ticket"], "done"), "commit")
        return Command(
            token, ("next", self.now["ticket"], "done", "word=hello"), "merge"
        )

    def racers(self) -> list[list[Command]]:
        while not self.token or self.now["step"] != "ask":
            self.move(self.next_command())
        return [[self.next_command() for _ in range(RACERS)]]

    def end_run(self) -> None:
        while self.token:
            self.move(self.next_command())

    # Judging

    def judge(self, printed: Printed) -> None:
        self._edit_as_a_person()
        command, before = next(iter(printed)), self.now.get("ticket")
        was_taken = any(map(is_acknowledged, printed.values()))
        now = self.now = self._resume()
        if now.get("error", {}).get("code") == "unknown-run":
            if command.kind == "clean":
                self._judge_cleaning()
            else:
                self.counts["lost runs"] += was_taken or bool(self.token)
            self.token = ""
            return
        if not self.token:
            self.runs, self.token = self.runs + 1, command.token
        if now.get("status") not in ("waiting", "finished"):
            self.counts["lost runs"] += 1
            self.token = ""
            return
        is_moved = now["ticket"] != before
        self.counts["lost acknowledged answers"] += was_taken and not is_moved
        if is_moved and now["step"] == "mend":
            self._judge_merge(now)
        elif is_moved and now["status"] == "finished":
            self.counts["runs finished"] += 1
            self.counts["work of a branch lost"] += bool(now["git_branch"]) and (
                self._git("show", f"{now['git_branch']}:right/1") != f"{self.token}\n"
            )
        self._judge_persons_work()

    def _edit_as_a_person(self) -> None:
        """After a kill and before the recovery, in files that a merge changes and one that it does not."""
        if self.random.random() < 0.5:
            name = self.random.choice(("left.log", "right.log", "draft"))
            self.edits.append(f"{name} {self.new_token()}")
            with (self.root / name).open("a") as file:
                print(self.edits[-1], file=file)
            self.counts["edits by a person"] += 1

    def _judge_persons_work(self) -> None:
        kept = [
            e
            for e in self.edits
            if e in (self.root / e.split()[0]).read_text().split("\n")
        ]
        self.counts["edits of a person overwritten"] += len(self.edits) - len(kept)
        self.edits, before, self.own_git = kept, self.own_git, self._own_git()
        self.counts["changes to a person's index, HEAD or branch"] += (
            before != self.own_git
        )

    def _judge_merge(self, now: Document) -> None:
        cwd, token = Path(now["cwd"]), self.token
        self.counts["merges"] += 1
        for side in ("left", "right"):
            times = (cwd / f"{side}.log").read_text().split("\n").count(token)
            due = {str(n): f"{token}\n" for n in range(1, FILES + 1)} | {
                f"only-{token}": ""
            }
            found = {each.name: each.read_text() for each in (cwd / side).glob("*")}
            self.counts["work of a branch lost"] += not times or found != due
            self.counts["work merged twice"] += times > 1
        is_whole = (cwd / "shared").read_text() == f"left {token}\n"
        self.counts["conflicts merged in part"] += (
            not is_whole or (cwd / "half").exists()
        )
        ref = now["text"].rpartition("git ref ")[2].split()[0]
        self.counts["work of a branch lost"] += (
            self._git("show", f"{ref}:half") != f"clash {token}\n"
        )

    def _judge_cleaning(self) -> None:
        self.call("clean", "--older-than", "0s")  # it goes on with what a kill has left
        left = [
            *self.root.glob(".statemark/worktrees/*"),
            *self.root.glob(".git/worktrees/*"),
        ]
        self.counts["worktrees left behind"] += bool(left)

    def _resume(self) -> Document:
        now = self.call("resume", self.run)
        for _ in range(20):
            stops = [e for e in now.get("open", ()) if e["status"] == "needs_person"]
            if not (stops or now.get("fork", {}).get("at_work")):
                break
            for place in stops:  # as after a write that failed
                self.counts["stops for a person"] += 1
                with Store(self.root / ".statemark/runs.db") as store:
                    run = self.machine.open(store, self.run, root=self.root)
                    run.at(place["ticket"]).resolve(
                        "retry", by="the benchmark", record_only=True
                    )
            now = self.call("resume", self.run)
        return now
