"""The scripts in docs/api.md, run against a live server."""

import re
import sys
from pathlib import Path

from kledger import Client
from tests.support.pages import on_loopback

MANUAL = (Path(__file__).parents[2] / "docs" / "api.md").read_text()


def test_the_scripts_work_as_printed(world, monkeypatch, capsys):
    (run,) = world.ingest()
    key = world.key_file(world.member())
    with on_loopback(world.app) as url:
        monkeypatch.setattr(sys, "argv", ["script", url, str(key), run[7:15]])
        for script in re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL):
            exec(script, {})
    assert world.operator.run(run)["noteCounts"] == {"reproduced": 1, "environment_note": 1}
    assert "attested: environment note" in capsys.readouterr().out


def test_the_client_has_the_methods_that_are_listed():
    table = MANUAL.partition("| Topic | Methods |")[2].partition("\n\n")[0]
    names = re.findall(r"`(\w+)`", table)
    assert len(names) > 40 and [name for name in names if not hasattr(Client, name)] == []
