"""Ledgers for tests: in this process, through the command line, or served by real processes."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import count

import httpx
import pytest
from flask import request

from api import create_app
from api.routing import ENDPOINTS
from api.schemas.common import Problem
from keys.ed25519 import PrivateKey
from keys.files import write_key
from kledger import Client, cli
from kledger.cli.in_process import in_process
from ledger.check import check
from ledger.commands.creation import create_ledger
from ledger.projections.projector import catch_up
from ledger.runtime.ledger import Ledger
from ledger.settings import Settings
from tests.support import manifests
from tests.support.children import spawn

ORIGIN = "ledger.test"


class World:
    """A new ledger, its keys, and clients that reach it through the real application."""

    def __init__(self, folder, database_url="", origin=ORIGIN, **settings):
        self.folder = folder
        self.settings = Settings(home=folder / "home", database_url=database_url, **settings)
        self.ledger = Ledger(self.settings)
        create_ledger(self.ledger, origin)
        self.home, self.log = self.ledger.home, self.ledger.log
        self.app = checking_replies(create_app(self.ledger, embedded=True))
        self.operator = self.client(self.home.signer(self.home.operator_key))
        self.root = self.client(self.home.signer(self.home.root_key))
        self._numbers = count()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.ledger.database.close()

    @property
    def size(self):
        with self.log.view() as view:
            return view.size

    @property
    def environment(self):
        """What a command needs to act on this ledger."""
        url = self.settings.database_url
        return {"KLEDGER_HOME": str(self.home.path)} | (
            {"KLEDGER_DATABASE_URL": url} if url else {}
        )

    def client(self, key=None, app=None):
        transport = in_process(app or self.app)
        return Client("http://localhost", key, retries=0, transport=transport)

    def public_app(self, **settings):
        """The application as a server runs it: with quotas, and projecting nothing itself."""
        return checking_replies(create_app(Ledger.open(replace(self.settings, **settings))))

    def member(self, *roles, name="A tester", operator=None):
        """A client with a newly registered key that holds these roles."""
        client = self.client(PrivateKey.generate())
        client.register(name)
        for role in roles:
            granter = self.root if role == "maintainer" else self.operator
            granter.grant(fingerprint(client), role, operator=operator)
        return client

    def key_file(self, client):
        path = self.folder / f"key-{next(self._numbers)}"
        write_key(path, client.signer)
        return path

    def file(self, document):
        path = self.folder / f"input-{next(self._numbers)}.json"
        path.write_text(json.dumps(document))
        return path

    def ingest(self, *times_ns, by=None, **options):
        """Ingest one cohort with a run for each time, and return the runs' digests."""
        path = self.file(manifests.bundle(times_ns or (10_000,), **options))
        return (by or self.operator).ingest(path)["runs"]

    def problems(self):
        """What `check` finds, as text."""
        return [str(problem) for problem in check(self.log, self.home.trusted_root()).problems]

    def assert_sound(self):
        catch_up(self.log)
        assert self.problems() == []


def fingerprint(client):
    return client.signer.public.fingerprint


def checking_replies(app):
    """Hold every JSON reply to the schema that the OpenAPI document gives for it."""
    replies = {endpoint.name: endpoint.replies for endpoint in ENDPOINTS}
    app.testing = True

    @app.after_request
    def validate(response):
        if response.is_json and response.status_code != 304:
            schema = replies.get(request.endpoint, {}).get(response.status_code, Problem)
            if not isinstance(schema, str):
                assert schema().validate(response.get_json()) == {}, request.path
        return response

    return app


@pytest.fixture
def world(tmp_path):
    with World(tmp_path) as made:
        yield made


@pytest.fixture
def any_world(tmp_path, database_url):
    """As `world`, on SQLite and on PostgreSQL."""
    with World(tmp_path, database_url) as made:
        yield made


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def kledger(tmp_path, monkeypatch, capfd):
    """Runs a command in this process, on the home of `world`. It must end with `status`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KLEDGER_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))

    def run(*arguments, status=0, **environment):
        capfd.readouterr()
        with monkeypatch.context() as scope:
            for name, value in environment.items():
                scope.setenv(name, str(value))
            outcome = Outcome(cli.run([str(word) for word in arguments]), *capfd.readouterr())
        assert outcome.status == status, outcome
        return outcome

    return run


@contextmanager
def serving(environment, *options, cwd=None):
    """Run `kledger serve` on a free port, and yield its address."""
    command = [sys.executable, "-m", "kledger", "serve", "--port=0", "--json", *options]
    with spawn(command, env=os.environ | environment, stdout=subprocess.PIPE, cwd=cwd) as server:
        try:
            url = json.loads(server.stdout.readline())["url"]
            httpx.get(f"{url}/readyz", timeout=60).raise_for_status()
            yield url
        finally:
            server.terminate()
