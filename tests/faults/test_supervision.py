"""`kledger serve` and its children, when one of them is killed."""

import os
import signal

from tests.support.deployment import Deployment, answers, eventually
from tests.support.servers import free_port


def test_serve_replaces_a_child_and_its_children_do_not_outlive_it(world):
    port = free_port()
    with Deployment(world) as deployment:
        serve = deployment.module("kledger", "serve", "--port", port)
        for child in ("API process", "worker"):
            serve.await_output(f"{child} has started")
        first = serve.children()
        for pid in first:
            os.kill(pid, signal.SIGTERM)
        eventually(lambda: len(set(serve.children()) - set(first)) == 2, "two new children")
        assert answers(f"http://127.0.0.1:{port}/readyz")

        serve.popen.kill()  # it alone, so its API still holds the port for a moment
        serve.popen.wait()
        serve.start()
        serve.await_output("Serving at")
        assert answers(f"http://127.0.0.1:{port}/readyz")
        assert serve.stop() == 0
    world.assert_sound()
