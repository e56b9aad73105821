"""Real MongoDB servers on loopback."""

import os
import shutil
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

import pytest
from pymongo import MongoClient
from pymongo.errors import PyMongoError


class Mongod(NamedTuple):
    process: subprocess.Popen
    host: str

    def create_client(self, **options) -> MongoClient:
        return MongoClient(
            self.host, directConnection=True, serverSelectionTimeoutMS=1000, **options
        )

    def run_command(self, *arguments, **options) -> dict:
        with self.create_client() as client:
            return client.admin.command(*arguments, **options)

    def create_store_uri(self) -> str:
        return f"mongodb://{self.host}/s{uuid4().hex}"


def require_program(name: str) -> str:
    """Return the path of the program `name`. If it is missing, skip the test, or fail in CI."""
    path = shutil.which(name)
    if not path:
        if os.environ.get("CI") == "true":
            pytest.fail(f"{name} is not on PATH")
        pytest.skip(f"{name} is not on PATH")
    return path


def wait_until(condition: Callable[[], object], timeout_seconds: float = 120) -> object:
    deadline = time.monotonic() + timeout_seconds
    while time.monotonic() < deadline:
        try:
            if result := condition():
                return result
        except PyMongoError:
            pass
        time.sleep(0.1)
    raise TimeoutError(f"{condition} is still false after {timeout_seconds} s")


@contextmanager
def reserve_port() -> Iterator[socket.socket]:
    """Yield a bound loopback socket, which refuses connections until `listen` is called."""
    with socket.socket() as port_socket:
        port_socket.bind(("127.0.0.1", 0))
        yield port_socket


@contextmanager
def start_server(directory: Path, *command: str) -> Iterator[Mongod]:
    directory.mkdir(parents=True, exist_ok=True)
    with reserve_port() as port_socket:
        port = port_socket.getsockname()[1]
    options = [
        "--bind_ip",
        "127.0.0.1",
        "--port",
        str(port),
        "--nounixsocket",
        "--logpath",
        str(directory / "log"),
    ]
    options += ["--setParameter", "diagnosticDataCollectionEnabled=false"]
    with subprocess.Popen([*command, *options], stdout=subprocess.DEVNULL) as process:
        try:
            server = Mongod(process, f"127.0.0.1:{port}")
            wait_until(lambda: process.poll() is not None or server.run_command("ping"))
            assert process.poll() is None, (directory / "log").read_text(encoding="utf-8")[-2000:]
            yield server
        finally:
            process.kill()


def start_mongod(directory: Path, *options: str):
    return start_server(
        directory,
        require_program("mongod"),
        "--dbpath",
        str(directory),
        "--wiredTigerCacheSizeGB",
        "0.5",
        *options,
    )


@contextmanager
def start_replica_set(directory: Path, size: int, *options: str) -> Iterator[list[Mongod]]:
    name = directory.name
    with ExitStack() as stack:
        members = [
            stack.enter_context(start_mongod(directory / str(i), "--replSet", name, *options))
            for i in range(size)
        ]
        hosts = [{"_id": i, "host": member.host} for i, member in enumerate(members)]
        settings = {"electionTimeoutMillis": 4000, "heartbeatIntervalMillis": 500}
        members[0].run_command(
            "replSetInitiate", {"_id": name, "members": hosts, "settings": settings}
        )
        wait_until(lambda: find_primary(members))
        wait_until(
            lambda: all(m.run_command("replSetGetStatus")["myState"] in (1, 2) for m in members)
        )
        yield members


def find_primary(members: list[Mongod]) -> Mongod | None:
    return next(
        (
            m
            for m in members
            if m.process.poll() is None and m.run_command("hello")["isWritablePrimary"]
        ),
        None,
    )


@pytest.fixture(scope="session")
def server(tmp_path_factory) -> Iterator[Mongod]:
    with start_mongod(tmp_path_factory.mktemp("mongod")) as running_server:
        yield running_server


@pytest.fixture(params=["sqlite", "mongo"])
def location(request, tmp_path) -> str:
    """Return the location of an empty store of each kind."""
    return (
        str(tmp_path / "store")
        if request.param == "sqlite"
        else request.getfixturevalue("server").create_store_uri()
    )
