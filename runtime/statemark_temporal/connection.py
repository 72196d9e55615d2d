"""Reaching a Temporal server."""

import asyncio
import os
from dataclasses import dataclass, field, replace
from datetime import timedelta
from pathlib import Path

from statemark import Refused
from temporalio.client import Client
from temporalio.converter import DataConverter
from temporalio.service import TLSConfig

from .payloads import Codec

CONNECT_SECONDS = 4
RPC_TIMEOUT = timedelta(seconds=30)


def _api_key() -> str | None:
    return os.environ.get("TEMPORAL_API_KEY", "").strip() or None


@dataclass(frozen=True)
class Address:
    """Where a project's runs live. An API key, or any of the `tls_` files, implies `tls`."""

    server: str = "localhost:7233"
    namespace: str = "default"
    task_queue: str = "statemark"
    tls: bool = False
    tls_ca: Path | None = None
    tls_cert: Path | None = None
    tls_key: Path | None = None
    shared_dir: Path | None = None
    api_key: str | None = field(default_factory=_api_key, repr=False, kw_only=True)

    def workflow_id(self, run: str) -> str:
        return f"{self.task_queue}-{run}"


def _without_key(address: Address, cause: object) -> str:
    """The cause as text, with the API key hidden: a server or a proxy may repeat what it was sent."""
    text = str(cause)
    return text.replace(address.api_key, "[API key]") if address.api_key else text


def unreachable(address: Address, cause: object) -> Refused:
    cause = _without_key(address, cause)
    return Refused("unreachable", f"Can't reach Temporal at {address.server}: {cause}.")


def unknown_run(address: Address, run: str) -> Refused:
    message = f"There is no run `{run}` on the task queue `{address.task_queue}`."
    return Refused("unknown-run", message)


async def connect(address: Address) -> Client:
    if address.api_key and not (
        address.api_key.isascii() and address.api_key.isprintable()
    ):
        message = "The API key (TEMPORAL_API_KEY) must be one line of printable ASCII."
        raise Refused("bad-settings", message)
    files = (address.tls_ca, address.tls_cert, address.tls_key)
    try:
        ca, cert, key = (file.read_bytes() if file else None for file in files)
    except OSError as error:
        raise Refused(
            "bad-settings",
            f"Can't read the TLS file {error.filename}: {error.strerror}.",
        ) from None
    tls = (
        TLSConfig(server_root_ca_cert=ca, client_cert=cert, client_private_key=key)
        if any(files)
        else address.tls or bool(address.api_key)
    )
    converter = replace(DataConverter.default, payload_codec=Codec(address.shared_dir))
    try:
        async with asyncio.timeout(CONNECT_SECONDS):
            return await Client.connect(
                address.server,
                namespace=address.namespace,
                tls=tls,
                api_key=address.api_key or None,
                data_converter=converter,
            )
    except TimeoutError:
        raise unreachable(address, f"no answer in {CONNECT_SECONDS} seconds") from None
    except (RuntimeError, ValueError) as error:
        causes = ("Connection refused", "dns error", "certificate", "invalid")
        text = _without_key(address, error)
        cause = next((each.lower() for each in causes if each in text), text[:200])
        if "InvalidContentType" in text:
            cause = "it does not speak TLS"
        if address.api_key:
            cause += (
                ". It was tried with an API key (TEMPORAL_API_KEY), and so with TLS"
            )
        raise unreachable(address, cause) from None
