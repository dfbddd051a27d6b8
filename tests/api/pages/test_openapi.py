"""The OpenAPI document, held to the live service."""

import re
import subprocess
import sys

from openapi_spec_validator import OpenAPIV31SpecValidator

from tests.support.pages import on_loopback

CHECKS = (
    "not_a_server_error,status_code_conformance,content_type_conformance,"
    "response_headers_conformance,response_schema_conformance"
)


def test_the_document_is_valid_and_covers_every_route(full):
    document = full.get("/api/v1/openapi.json").json
    OpenAPIV31SpecValidator(document).validate()
    described = {
        (method.upper(), re.sub(r"\{\w+\}", "*", path))
        for path, operations in document["paths"].items()
        for method, operation in operations.items()
        if operation["summary"]
    }
    assert described == {
        (method, re.sub(r"<[\w:]+>", "*", rule.rule))
        for rule in full.app.url_map.iter_rules()
        for method in rule.methods - {"HEAD", "OPTIONS"}
    }


def test_schemathesis_finds_no_fault(full, tmp_path):
    """Once with made-up subjects, and once with real ones, which get past the 404."""
    client = full.world.operator
    state = client.run(full.replicated)
    real = {
        "path.run": full.replicated,
        "path.digest": next(client.serving_runs())["digest"],
        "path.comparisonKey": state["comparisonKey"],
        "path.fingerprint": state["ingested"]["actor"],
        "path.hex": state["kits"][0]["digest"][7:],
        "query.since": "2100-01-01",
        "path.id": full.rerun,
        "path.index": full.note,
        "query.minSize": 0,  # a later size only waits, and then gets its 503
    }
    with on_loopback(full.app) as url:
        for given, only in (({"query.minSize": 0}, "."), (real, r"\{")):
            lines = (f'"{name}" = {value!r}' for name, value in given.items())
            (tmp_path / "schemathesis.toml").write_text("\n".join(["[parameters]", *lines]))
            outcome = subprocess.run(
                [
                    *(
                        sys.executable,
                        "-m",
                        "schemathesis.cli",
                        "run",
                        f"{url}/api/v1/openapi.json",
                    ),
                    *(f"--checks={CHECKS}", f"--include-path-regex={only}", "--phases=fuzzing"),
                    *("--mode=all", "--max-examples=5", "--seed=1", "--no-shrink"),
                    *("--generation-database=none", "--suppress-health-check=all"),
                    "--request-timeout=120",
                ],
                cwd=tmp_path,
                capture_output=True,
                text=True,
            )
            assert outcome.returncode == 0, outcome.stdout + outcome.stderr
            assert re.search(r"\d{3,} generated", outcome.stdout), outcome.stdout
