"""The page, as a person uses it."""

import json
import os
import stat
import sys
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from kit import END, FAIL, action, eventually, gate, script, var, workflow
from playwright.sync_api import expect

APPROVAL = workflow(
    action("Approve", "apply", "fail", kind="ask_human", text=f"Use {var('plan')}?"),
    script(
        "Apply", "until test -e go; do sleep 0.05; done; echo ${WHO-page} >>applied"
    ),
    END,
    FAIL,
    inputs={"plan": "path"},
)


@pytest.fixture
def asked(project):
    project.add("w", APPROVAL)
    project.write("plan.txt", "replicas: 3\n")
    yield project.json("start", "w", "plan=plan.txt", code=3)
    project.write("go", "")


def button(page, choice):
    return page.locator(f"button[value={choice}]")


def answers(project):
    events = project.json("log", "r1")["events"]
    return [each for each in events if each["event"] == "resolved"]


def status(page):
    return page.locator("h1 .status")


def test_approving_by_keyboard_waits_for_no_script(project, asked, visit):
    page = visit()
    page.get_by_role("link", name="Approve").press("Enter")
    expect(page.locator(".file")).to_contain_text("replicas: 3")
    page.get_by_label("Note").fill("Go ahead")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(status(page)).to_have_text("running")
    expect(page.locator(".canvas .current")).to_contain_text("Apply")
    project.write("go", "")
    expect(status(page)).to_have_text("finished")
    [answer] = answers(project)
    assert answer["note"] == "Go ahead" and answer["by"].endswith(" (on the page)")


def test_a_waiting_resume_goes_on_in_its_own_environment(project, asked, visit):
    project.write("go", "")
    waiter = project.spawn("resume", "r1", "--wait", env=os.environ | {"WHO": "agent"})
    page = visit("/stops/r1.1")
    eventually(lambda: list(project.root.glob(".statemark/*waiter*")))
    button(page, "apply").click()
    page.wait_for_url("**/runs/r1")
    waiter.communicate(timeout=30)
    assert project.read("applied") == "agent\n"


def test_correcting_a_value(project, visit):
    rule = {"require": "amount < 1000", "layer": "business"}
    read = action("Read", "check", outputs={"amount": "int", "payee": "str"})
    project.add("w", workflow(read, gate("Check", "end", rule), END))
    run = project.json("start", "w")
    run = project.answer(run, "check", "amount=12000", "payee=\nA\nB ", code=3)
    page = visit(f"/stops/{run['ticket']}")
    amount = page.get_by_label("amount")
    amount.fill("1.5")
    button(page, "correct").click()
    expect(page.locator("#notice")).to_contain_text("expected a whole number")
    expect(amount).to_have_value("1.5")
    amount.fill("130")
    amount.press("Enter")  # which is no answer
    amount.fill("120")
    button(page, "correct").click()
    expect(status(page)).to_have_text("finished")
    values = [project.json("get", "r1", each)["value"] for each in ("amount", "payee")]
    assert values == [120, "\nA\nB "]
    page.get_by_role("link", name="amount").click()
    expect(page.locator("main")).to_contain_text("(on the page) for w › read")


def test_of_two_people_the_second_is_told_what_happened(project, asked, visit):
    first, second = visit("/stops/r1.1"), visit("/stops/r1.1")
    second.get_by_label("Note").fill("Not on a Friday")
    second.route("**/pulse*", lambda route: route.abort())
    button(first, "apply").click()
    first.wait_for_url("**/runs/r1")
    button(second, "fail").click()
    expect(second.locator("#gone")).to_contain_text("answered apply")
    expect(second.locator("#notice")).to_contain_text("Not on a Friday")
    assert [each["choice"] for each in answers(project)] == ["apply"]


def test_a_file_that_changes_under_a_question(project, asked, visit):
    page = visit("/stops/r1.1")
    page.get_by_label("Note").fill("Fine")
    project.write("plan.txt", "replicas: 300\n")
    expect(page.locator(".file")).to_contain_text("replicas: 300")
    button(page, "apply").click()
    expect(page.locator("#calls")).to_contain_text("Your answer was not taken")
    assert not answers(project)
    button(page, "apply").click()
    page.wait_for_url("**/runs/r1")
    assert [each["note"] for each in answers(project)] == ["Fine"]


def test_a_file_that_is_changed_back_is_not_the_one_shown(project, asked, visit):
    project.write("plan.txt", "harmless\n")
    page = visit("/stops/r1.1")
    project.write("plan.txt", "replicas: 3\n")
    button(page, "apply").click()
    expect(page.locator("#calls")).to_contain_text("Your answer was not taken")
    assert not answers(project)


def test_a_live_update_keeps_what_is_being_typed(project, asked, visit):
    page = visit("/stops/r1.1")
    page.locator(".file summary").click()
    page.get_by_label("Note").press_sequentially("Half a ")
    project.json("start", "w", "plan=plan.txt", code=3)
    expect(page.locator(".count")).to_have_text("2")
    page.keyboard.type("thought")
    expect(page.get_by_label("Note")).to_have_value("Half a thought")
    expect(page.locator(".file pre")).to_be_hidden()


def test_parking_resuming_aborting_and_opening_a_step(project, asked, visit):
    page = visit("/runs/r1")
    page.locator(".canvas .current a").click()
    expect(page.locator(".detail")).to_contain_text("Use plan.txt?")
    assert page.url.endswith("?step=approve")
    for name, then in (("Park", "parked"), ("Resume", "needs a person")):
        page.get_by_role("button", name=name).click()
        expect(status(page)).to_have_text(then)
        page.wait_for_load_state()
    page.get_by_text("Abort…").click()
    page.get_by_role("button", name="Abort r1").click()
    expect(status(page)).to_have_text("aborted")


def test_a_restart_of_the_server(project, asked, server, serve, visit):
    page = visit("/stops/r1.1")
    page.get_by_label("Note").fill("Still here")
    server.close()
    expect(page.locator("#offline")).to_contain_text("not running")
    again = serve("--no-open", port=server.port)
    expect(page.locator("#offline")).to_contain_text("started again")
    tab = page.context.new_page()
    assert tab.goto(server.url).status == 401
    tab.goto(again.url)
    tab.close()
    expect(page.locator("#offline")).to_be_hidden()
    button(page, "fail").click()
    expect(status(page)).to_have_text("failed")
    assert answers(project)[0]["note"] == "Still here"


HOSTILE = (
    """"'></textarea></pre></title></text><script>alert(1)</script><img src=x onerror=alert(2)>"""
    " [a](javascript:alert(3)) ![b](/image) \u202eevil"
)


def test_hostile_text_in_every_field_stays_text(project, visit):
    name, heading = "<img src=x onerror=alert(4)>", "`<script>alert(5)</script>`"
    rule = {"require": "len(said) < 2", "layer": "business", "message": HOSTILE}
    text = f"{var('said')}\n\n{var('file')}\n\n{HOSTILE[:-6]}"
    outputs = {"why": {"type": "str", "help": HOSTILE}}
    steps = (
        script("Build", "cat -- *\\>; exit 1", ok="ask", failed="ask"),
        action(
            heading, "check", kind="ask_human", text=text, id="ask", outputs=outputs
        ),
        gate("Check", "end", rule),
    )
    project.add("w", workflow(*steps, END, inputs={"said": "str", "file": "path"}))
    project.write(name, HOSTILE)
    inputs = f"said={HOSTILE}\n\n{HOSTILE}", f"file={name}"
    project.json("start", "w", *inputs, "--key", HOSTILE[:60], code=3)
    page = visit("/stops/r1.1")

    def is_harmless():
        made = "#view :is(script, main img, [onerror], a[href^=javascript])"
        assert page.locator(made).count() == 0
        assert "\u202e" not in page.content()

    is_harmless()
    expect(page.locator(".file pre")).to_contain_text("<script>alert(1)</script>")
    page.get_by_label("Note").fill(HOSTILE)
    page.get_by_label("why").fill(HOSTILE)
    button(page, "check").click()
    expect(page.locator("a.callout")).to_contain_text("rejected")
    views = ("", "runs", "runs/r1?visit=0", "runs/r1?visit=1", "runs/r1/why?name=why")
    for path in (*views, "stops/r1.1", "stops/r1.2", "workflows", "workflows/w"):
        assert page.goto(f"/{path}").ok
        is_harmless()
    assert project.json("get", "r1", "why")["value"] == HOSTILE


def test_no_view_is_wider_than_a_phone(project, asked, visit):
    page = visit()
    page.set_viewport_size({"width": 360, "height": 700})
    for path in ("/", "/runs", "/runs/r1", "/stops/r1.1", "/workflows/w"):
        page.goto(path)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path


# Who gets in. tests/cli/ui has the rules that need no browser.


def test_the_key_is_in_no_command_line_notice_or_reply(project, serve, browser):
    project.write("statemark.toml", 'notify = ["sh", "-c", "cat >notice.json"]')
    project.write("open.py", "import sys; open('opened', 'w').write(sys.argv[1])")
    project.add("w", APPROVAL)
    server = serve(env=os.environ | {"BROWSER": f"{sys.executable} open.py %s"})
    opened = eventually(lambda: project.read("opened"))
    folder = Path(unquote(urlsplit(opened).path)).parent
    assert server.key not in opened and stat.S_IMODE(folder.stat().st_mode) == 0o700
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(opened, wait_until="commit")
        page.wait_for_url(f"{server.address}/")
        [cookie] = context.cookies()
        assert cookie["name"] == f"statemark-{server.port}" and cookie["httpOnly"]
        assert cookie["sameSite"] == "Lax" and server.key not in cookie["value"]
        project.json("start", "w", "plan=open.py", code=3)
        notice = project.read("notice.json")
        page.goto(json.loads(notice)["url"])
        expect(button(page, "apply")).to_be_visible()
        assert server.key not in notice + page.content() + server.close()
    project.json("start", "w", "plan=open.py", code=3)
    assert "url" not in json.loads(project.read("notice.json")) and not folder.exists()


def test_another_site_on_this_machine_can_not_answer(project, asked, server, visit):
    """A browser sends it our cookie, as ports make no difference to one."""
    page, other = visit(), f"http://127.0.0.1:{server.port - 1}/"
    form = f'<form method=post action="{server.address}/stops/r1.1"><button name=choice value=fail>'
    tab = page.context.new_page()
    tab.route(other, lambda route: route.fulfill(body=form, content_type="text/html"))
    tab.goto(other)
    with tab.expect_response("**/stops/r1.1") as reply:
        tab.click("button")
    assert reply.value.status == 403 and not answers(project)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_it_listens_on_loopback_alone(server):
    rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()]
    own = [row[1] for row in rows if row[1].endswith(f":{server.port:04X}")]
    assert own == [f"0100007F:{server.port:04X}"]
