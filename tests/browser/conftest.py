from contextlib import ExitStack, closing

import pytest
from browser_kit import Server, chromium
from playwright.sync_api import expect

expect.set_options(timeout=20_000)


@pytest.fixture(scope="session")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def serve(project):
    with ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(
            closing(Server(project, *arguments, **options))
        )


@pytest.fixture
def server(serve):
    return serve("--no-open")


@pytest.fixture
def visit(browser, server):
    """Opens a path as one more person. No script may fail, open a dialog or reach another host."""
    contexts, faults = [], []

    def visit(path="/"):
        contexts.append(browser.new_context(base_url=server.address))
        page = contexts[-1].new_page()
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: (faults.append(dialog), dialog.dismiss()))
        page.on(
            "request",
            lambda sent: sent.url.startswith(server.address) or faults.append(sent),
        )
        page.goto(server.url)
        page.goto(path)
        return page

    yield visit
    for context in contexts:
        context.close()
    assert not faults
