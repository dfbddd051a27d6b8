import pytest

from keys.ed25519 import PrivateKey
from keys.errors import KeyMaterialError, PassphraseNeeded
from keys.files import load_signer, write_key
from tests.support import openssh

KEY = PrivateKey.from_seed(bytes(range(32)))


@pytest.fixture
def agent(monkeypatch):
    with openssh.running_agent(monkeypatch) as process:
        yield process


@pytest.fixture
def key_path(tmp_path):
    write_key(tmp_path / "key", KEY)
    return tmp_path / "key"


@pytest.fixture
def signer(agent, key_path):
    openssh.run("ssh-add", openssh.keygen(key_path.with_name("unrelated")), key_path)
    return load_signer(f"{key_path}.pub")


@pytest.mark.parametrize("size", [0, 10, 200_000])
def test_a_public_key_file_gives_plain_signatures(signer, size):
    assert signer.sign(bytes(size)) == KEY.sign(bytes(size))


def test_a_passphrase_is_needed_only_while_the_agent_lacks_the_key(signer, key_path):
    openssh.run("ssh-keygen", "-p", "-a", 1, "-N", "secret", "-f", key_path)
    key_path.with_suffix(".pub").unlink()
    assert load_signer(key_path, lambda: pytest.fail("asked")).sign(b"x") == KEY.sign(b"x")

    openssh.run("ssh-add", "-D")
    with pytest.raises(PassphraseNeeded):
        load_signer(key_path)
    assert load_signer(key_path, lambda: b"secret").public == KEY.public


def test_each_failure_names_its_cause(agent, signer, key_path, monkeypatch):
    with pytest.raises(KeyMaterialError, match="at most 256 KiB"):
        signer.sign(bytes(256 * 1024))

    openssh.run("ssh-add", "-D")
    with pytest.raises(KeyMaterialError, match="declined"):
        signer.sign(b"x")
    with pytest.raises(KeyMaterialError, match="add it with ssh-add"):
        load_signer(f"{key_path}.pub")

    agent.terminate()
    agent.wait()
    with pytest.raises(KeyMaterialError, match="cannot reach ssh-agent"):
        signer.sign(b"x")

    monkeypatch.delenv("SSH_AUTH_SOCK")
    with pytest.raises(KeyMaterialError, match="SSH_AUTH_SOCK is not set"):
        load_signer(f"{key_path}.pub")
