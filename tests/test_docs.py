"""Holds the manual to the code: its links, its tables and the commands that it shows."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import fields
from pathlib import Path
from string import Template

import pytest

from ledger.examples import example_files
from ledger.settings import Settings
from tests.support.commands import command_tree
from tests.support.ledgers import World
from tests.support.servers import require

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


def text_of(page):
    return (ROOT / page).read_text(encoding="utf-8")


def links(page):
    prose = re.sub(r"`[^`\n]*`", "", BLOCK.sub("", text_of(page)))
    return [target for target in re.findall(r"\]\(([^)\s]+)\)", prose) if "://" not in target]


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", text_of(page)), re.MULTILINE)
    plain = [re.sub(r"\]\(.*?\)|[^\w -]", "", heading) for heading in headings]
    return {heading.lower().replace(" ", "-") for heading in plain}


def test_every_relative_link_resolves():
    broken = []
    for page in PAGES:
        for link in links(page):
            name, _, anchor = link.partition("#")
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {link}")
    assert broken == []


def test_the_readme_links_to_every_page():
    linked = {ROOT / link for link in links("README.md")}
    assert set(ROOT.glob("docs/*.md")) - linked == set()


@pytest.mark.parametrize(
    "page", ["CONTRIBUTING.md", "docs/architecture.md", "docs/compatibility.md"]
)
def test_the_files_that_are_named_exist(page):
    paths = re.findall(r"`(\w+/[\w./-]*)`", text_of(page))
    assert paths and [path for path in paths if not (ROOT / path).exists()] == []


def test_the_settings_page_has_every_variable_with_its_default():
    def spelled(default):
        return str(default).lower() if isinstance(default, bool) else str(default)

    actual = {f"KLEDGER_{field.name.upper()}": spelled(field.default) for field in fields(Settings)}
    for command in command_tree().values():
        actual |= {option.envvar: "" for option in command.params if option.envvar}
    rows = re.findall(r"^\| `(KLEDGER_\w+)` \|([^|]*)\|", text_of("docs/settings.md"), re.MULTILINE)
    assert {name: default.strip(" `") for name, default in rows} == actual


def test_the_commands_page_has_every_command():
    cells = re.findall(r"^\| (`[^|]*)\|", text_of("docs/commands.md"), re.MULTILINE)
    assert set(re.findall(r"`(.*?)`", "".join(cells))) == set(command_tree())


def test_every_command_has_an_example_in_its_help():
    tree = command_tree()
    assert [name for name in tree if f"kledger {name}" not in (tree[name].epilog or "")] == []


def bash(script, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        [require(shutil.which("bash"), "bash"), "-euo", "pipefail", "-c", script],
        cwd=folder,
        env=os.environ | {"PATH": path},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize(
    ("page", "shown"),
    [
        ("README.md", "attested: reproduced"),
        ("docs/keys.md", "stolen"),
        ("docs/corrections.md", "Erased by event"),
    ],
)
def test_the_commands_work_as_printed(page, shown, kledger, tmp_path):
    """In this process, which is much quicker. Only assignments go through bash."""
    blocks = [code for language, code in BLOCK.findall(text_of(page)) if language == "sh"]
    script = "".join(code for code in blocks if not code.startswith(("make ", "python3 -m venv")))
    if "ssh-keygen" in script:
        require(shutil.which("ssh-keygen"), "ssh-keygen")
    with World(tmp_path) as world:
        world.operator.ingest(*example_files())
    world.home.path.rename(tmp_path / ".kledger")
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    variables, printed = {}, ""
    for line in script.replace("\\\n", "").splitlines():
        if assignment := re.fullmatch(r"(\w+)=(.*)", line):
            variables[assignment[1]] = bash(f"printf %s {assignment[2]}", tmp_path)
            continue
        program, *words = shlex.split(Template(line).substitute(variables), comments=True)
        assert program == "kledger"
        printed += kledger(*words, KLEDGER_HOME=".kledger").out
    assert shown in printed


def test_bash_completes_commands(tmp_path):
    (line,) = re.findall(r"`(eval .*bash_source.*)`", text_of("docs/commands.md"))
    typed = "COMP_WORDS=(kledger key rev); COMP_CWORD=2; _kledger_completion kledger"
    assert bash(f'{line}; {typed}; echo "${{COMPREPLY[@]}}"', tmp_path) == "revoke\n"
