import errno
import os
import stat
from contextlib import suppress

import pytest
from cryptography.hazmat.primitives import serialization as formats
from cryptography.hazmat.primitives.asymmetric import ec, ed448

from keys.ed25519 import PrivateKey
from keys.errors import KeyMaterialError, PassphraseNeeded
from keys.files import load_public, load_signer, write_key
from tests.support import openssh

KEY = PrivateKey.from_seed(bytes(range(32)))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "log.key"


def pkcs8(secret, passphrase=None):
    cipher = formats.BestAvailableEncryption(passphrase) if passphrase else formats.NoEncryption()
    return secret.private_bytes(formats.Encoding.PEM, formats.PrivateFormat.PKCS8, cipher)


@pytest.mark.parametrize("passphrase", ["", "secret"])
def test_openssh_reads_our_keys(path, passphrase):
    write_key(path, KEY, passphrase.encode() or None)
    assert (
        openssh.run("ssh-keygen", "-y", "-P", passphrase, "-f", path) == KEY.public.openssh + "\n"
    )
    assert openssh.run("ssh-keygen", "-lf", f"{path}.pub").split()[1] == KEY.public.fingerprint


@pytest.mark.parametrize("passphrase", ["", "secret"])
def test_we_read_opensshs_keys(path, passphrase):
    openssh.keygen(path, passphrase=passphrase)
    public = load_public(f"{path}.pub")
    assert load_public(path) == public
    assert public.verify(load_signer(path, passphrase.encode).sign(b"data"), b"data")


@pytest.mark.parametrize("passphrase", [None, b"secret"])
def test_we_read_pem_keys(path, passphrase):
    path.write_bytes(pkcs8(KEY.secret, passphrase))
    assert load_signer(path, lambda: passphrase or pytest.fail("asked")).public == KEY.public


def test_the_public_key_of_pem_files(path):
    spki = formats.PublicFormat.SubjectPublicKeyInfo
    public_pem = KEY.secret.public_key().public_bytes(formats.Encoding.PEM, spki)
    for content in (public_pem, pkcs8(KEY.secret)):
        path.write_bytes(content)
        assert load_public(path) == KEY.public

    path.write_bytes(pkcs8(KEY.secret, b"secret"))
    with pytest.raises(PassphraseNeeded):
        load_public(path)
    path.with_name("log.key.pub").write_bytes(public_pem)
    assert load_public(path) == KEY.public


def test_windows_line_ends_are_read(path):
    write_key(path, KEY)
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert load_signer(path).public == KEY.public


@pytest.mark.parametrize("kind", ["aes256-ctr", "aes256-gcm@openssh.com", "pem", "ours"])
def test_a_missing_or_wrong_passphrase(path, kind):
    if kind == "pem":
        path.write_bytes(pkcs8(KEY.secret, b"secret"))
    elif kind == "ours":
        write_key(path, KEY, b"secret")
    else:
        openssh.keygen(path, "-Z", kind, passphrase="secret")
    for ask, cause in [(None, "encrypted"), (bytes, "encrypted"), (lambda: b"guess", "wrong")]:
        with pytest.raises(PassphraseNeeded, match=f"log.key: the .* is {cause}"):
            load_signer(path, ask)


def test_a_key_is_private_whatever_the_umask(tmp_path):
    path = tmp_path / "keys" / "log.key"
    before = os.umask(0)
    try:
        write_key(path, KEY)
    finally:
        os.umask(before)
    found = {file.name: stat.S_IMODE(file.stat().st_mode) for file in tmp_path.rglob("*")}
    assert found == {"keys": 0o700, "log.key": 0o600, "log.key.pub": 0o644}


@pytest.mark.parametrize("existing", ["log.key", "log.key.pub"])
def test_nothing_is_overwritten(path, existing):
    path.with_name(existing).write_text("precious")
    with pytest.raises(KeyMaterialError, match="already exists"):
        write_key(path, KEY)
    assert {file.name: file.read_text() for file in path.parent.iterdir()} == {existing: "precious"}


@pytest.mark.parametrize("successes", range(3))
def test_a_failed_write_leaves_nothing(path, monkeypatch, successes):
    remaining = iter(range(successes))

    def fsync(_):
        if next(remaining, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(KeyMaterialError, match="No space left"):
        write_key(path, KEY)
    assert list(path.parent.iterdir()) == []


def test_other_openssh_key_types_are_named_before_any_passphrase_is_asked(path):
    openssh.keygen(path, kind="ecdsa", passphrase="secret")
    for file in (path, f"{path}.pub"):
        with pytest.raises(KeyMaterialError, match="ecdsa-sha2-nistp256 keys are not supported"):
            load_signer(file, lambda: pytest.fail("asked"))


def test_other_pem_key_types_are_named(path):
    others = {
        "ECDSA": ec.generate_private_key(ec.SECP256R1()),
        "Ed448": ed448.Ed448PrivateKey.generate(),
    }
    for name, secret in others.items():
        path.write_bytes(pkcs8(secret))
        with pytest.raises(KeyMaterialError, match=f": {name} keys are not supported"):
            load_signer(path)


@pytest.mark.parametrize("load", [load_signer, load_public])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        (b"", "not a public key"),
        (b"\xff\x00 binary", "not a public key"),
        (b"-----BEGIN CERTIFICATE-----\n", "not an OpenSSH or PEM key"),
        (b"-----BEGIN OPENSSH PRIVATE KEY-----\nb3Bl", "damaged"),
        (bytes(70_000), "too large"),
    ],
    ids=range(6),
)
def test_files_that_hold_no_key(path, load, content, cause):
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(KeyMaterialError, match=f"log.key: .*{cause}"):
        load(path)


def test_a_damaged_file_never_yields_another_key(path):
    write_key(path, KEY)
    intact = path.read_bytes()
    for at in range(len(intact)):
        path.write_bytes(intact[:at] + bytes([intact[at] ^ 1]) + intact[at + 1 :])
        with suppress(KeyMaterialError):
            assert load_signer(path).public == KEY.public
