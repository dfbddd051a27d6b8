"""A process that verifies much turns to libsodium, with the same results."""

import hashlib
import math
import random
import subprocess
import sys

import pytest
from nacl.bindings import crypto_core_ed25519_add as add
from nacl.bindings import crypto_scalarmult_ed25519_base_noclamp as times_base

from keys import ed25519
from keys.ed25519 import PrivateKey, PublicKey

P = 2**255 - 19
ORDER = 2**252 + 27742317777372353535851937790883648493
SECRET, NONCE = 1234567, 7654321


def encoded(number):
    return number.to_bytes(32, "little")


NEUTRAL = encoded(1)
ORDER_8 = bytes.fromhex("26e8958fc2b227b045c3f489f2ef98f0d5dfac05d3c63339b13802886d53fc05")
PLAIN_KEY, PLAIN_R = times_base(encoded(SECRET)), times_base(encoded(NONCE))
MIXED_KEY, MIXED_R = add(PLAIN_KEY, ORDER_8), add(PLAIN_R, ORDER_8)


@pytest.fixture
def verdict(monkeypatch):
    def agreed(key, signature, data):
        monkeypatch.setattr(ed25519, "_WORTH_LIBSODIUM", math.inf)
        plain = key.verify(signature, data)
        monkeypatch.setattr(ed25519, "_WORTH_LIBSODIUM", 0)
        assert key.verify(signature, data) == plain
        return plain

    return agreed


@pytest.mark.parametrize(
    ("key", "r", "nonce", "surplus", "verdicts"),
    [
        pytest.param(PLAIN_KEY, PLAIN_R, NONCE, 0, {True}, id="plain"),
        pytest.param(PLAIN_KEY, PLAIN_R, NONCE, ORDER, {False}, id="unreduced S"),
        pytest.param(PLAIN_KEY, PLAIN_R, NONCE, 8 * ORDER, {False}, id="S with its top bit"),
        pytest.param(PLAIN_KEY, NEUTRAL, 0, 0, {True}, id="neutral R"),
        pytest.param(PLAIN_KEY, encoded(P + 1), 0, 0, {False}, id="unreduced R"),
        pytest.param(PLAIN_KEY, encoded(1 | 1 << 255), 0, 0, {False}, id="R with x = -0"),
        pytest.param(PLAIN_KEY, encoded(2), 0, 0, {False}, id="R off the curve"),
        pytest.param(PLAIN_KEY, MIXED_R, NONCE, 0, {False}, id="valid only with the cofactor"),
        pytest.param(MIXED_KEY, PLAIN_R, NONCE, 0, {True, False}, id="key of mixed order"),
        pytest.param(MIXED_KEY, MIXED_R, NONCE, 0, {True, False}, id="both of mixed order"),
        pytest.param(MIXED_KEY, ORDER_8, 0, 0, {True, False}, id="R of small order"),
    ],
)
def test_edge_cases(verdict, key, r, nonce, surplus, verdicts):
    found = set()
    for data in (bytes([number]) for number in range(64)):
        challenge = int.from_bytes(hashlib.sha512(r + key + data).digest(), "little")
        s = (nonce + challenge * SECRET) % ORDER + surplus
        found.add(verdict(PublicKey(key), r + encoded(s), data))
    assert found == verdicts


def test_altered_signatures(verdict):
    key, data = PrivateKey.from_seed(bytes(32)), random.Random(0).randbytes(100)
    signature = key.sign(data)
    assert ed25519._libsodium_accepts(key.public, signature, data)
    assert verdict(key.public, key.sign(b""), b"")
    for bit in range(512):
        assert not verdict(key.public, (int.from_bytes(signature) ^ 1 << bit).to_bytes(64), data)
    joined = signature + data
    for cut in range(len(joined) + 1):
        assert verdict(key.public, joined[:cut], joined[cut:]) == (cut == 64)
    assert not verdict(key.public, b"", b"")


def test_a_few_verifications_do_not_load_it():
    program = """
import sys
from keys.ed25519 import PrivateKey
key = PrivateKey.generate()
for times in (100, 500):
    assert all(key.public.verify(key.sign(b""), b"") for _ in range(times))
    print("nacl" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", program]).split() == [b"False", b"True"]
