"""The application factory."""

from flask import Flask

from api import problems, routes
from api.context import Service
from api.middleware import headers
from api.middleware.limits import ProofLimiter
from api.routing import ENDPOINTS
from ledger.runtime.ledger import Ledger
from ledger.settings import Settings

MAX_BODY_BYTES = 128 * 1024  # routes that take files allow more


def create_app(ledger: Ledger | None = None, *, embedded: bool = False) -> Flask:
    """Serve `ledger`, by default the one that the environment names.

    `embedded` is for commands that act on a home: they call the application in their own process,
    have no quotas, and project for themselves instead of waking a worker.
    """
    ledger = ledger or Ledger.open(Settings.from_environment())
    app = Flask(__name__, static_folder=None)
    if not embedded:
        from api.middleware import install as serving  # slow to import

        serving.install(app, ledger)
    app.config["MAX_CONTENT_LENGTH"] = MAX_BODY_BYTES
    app.url_map.merge_slashes = False  # fingerprints can hold "//"
    app.extensions["kledger"] = Service(ledger, embedded, ProofLimiter(ledger.settings.max_proofs))
    problems.install(app)
    headers.install(app)
    routes.load()
    for endpoint in ENDPOINTS:
        app.add_url_rule(endpoint.rule, endpoint.name, endpoint.serve, methods=[endpoint.method])
    if not embedded:
        from api import pages  # commands have no use for them

        pages.install(app)
    return app
