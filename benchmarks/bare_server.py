"""The product's own server, with a bare Flask application beside the ledger under /bare."""

import sys

from flask import Flask, request
from werkzeug.middleware.dispatcher import DispatcherMiddleware

from api import create_app, server

bare = Flask(__name__)


@bare.route("/", methods=["GET", "POST"])
def answer() -> dict[str, int]:
    return {"bytes": len(request.get_data())}


if __name__ == "__main__":
    server.create_app = lambda: DispatcherMiddleware(create_app(), {"/bare": bare})
    server.main(*sys.argv[1:])
