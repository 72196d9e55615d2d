"""Reaching a Temporal server."""

import asyncio
from dataclasses import dataclass, replace
from pathlib import Path

from statemark import Refused
from temporalio.client import Client
from temporalio.converter import DataConverter
from temporalio.service import TLSConfig

from .payloads import Codec

CONNECT_SECONDS = 4


@dataclass(frozen=True)
class Address:
    """Where a project's runs live. Any of the `tls_` files implies `tls`."""

    server: str = "localhost:7233"
    namespace: str = "default"
    task_queue: str = "statemark"
    tls: bool = False
    tls_ca: Path | None = None
    tls_cert: Path | None = None
    tls_key: Path | None = None
    shared_dir: Path | None = None

    def workflow_id(self, run: str) -> str:
        return f"{self.task_queue}-{run}"


def unreachable(address: Address, cause: object) -> Refused:
    return Refused("unreachable", f"Can't reach Temporal at {address.server}: {cause}.")


async def connect(address: Address) -> Client:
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
        else address.tls
    )
    converter = replace(DataConverter.default, payload_codec=Codec(address.shared_dir))
    try:
        async with asyncio.timeout(CONNECT_SECONDS):
            return await Client.connect(
                address.server,
                namespace=address.namespace,
                tls=tls,
                data_converter=converter,
            )
    except TimeoutError:
        raise unreachable(address, f"no answer in {CONNECT_SECONDS} seconds") from None
    except (RuntimeError, ValueError) as error:
        causes = ("Connection refused", "dns error", "certificate", "invalid")
        raise unreachable(
            address,
            next(
                (each.lower() for each in causes if each in str(error)),
                str(error)[:200],
            ),
        ) from None
