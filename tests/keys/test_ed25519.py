import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

from keys.ed25519 import PrivateKey, PublicKey
from keys.errors import KeyMaterialError

P = 2**255 - 19
GROUP_ORDER = 2**252 + 27742317777372353535851937790883648493
ORDER_8 = int.from_bytes(
    bytes.fromhex("26e8958fc2b227b045c3f489f2ef98f0d5dfac05d3c63339b13802886d53fc05"), "little"
)
KEY = PrivateKey.from_seed(bytes(range(32)))


@given(st.binary(min_size=32, max_size=32), st.binary())
def test_every_real_key_is_accepted_and_signs(seed, data):
    key = PrivateKey.from_seed(seed)
    public = PublicKey.from_openssh(f"{key.public.openssh} a comment\n")
    assert {public} == {key.public}
    assert public.verify(key.sign(data), data)
    assert not public.verify(key.sign(data), data + b"!")


def test_a_signature_has_one_spelling():
    signature = KEY.sign(b"data")
    unreduced = (int.from_bytes(signature[32:], "little") + GROUP_ORDER).to_bytes(32, "little")
    for wrong in (signature[:32] + unreduced, signature[:-1], signature + b"\0", b""):
        assert not KEY.public.verify(wrong, b"data")


@pytest.mark.parametrize("sign_bit", [0, 1])
@pytest.mark.parametrize(
    ("y", "cause"),
    [
        *((y, "small order") for y in (0, 1, P - 1, ORDER_8, P - ORDER_8)),
        *((y, "not canonically") for y in (P, P + 1, P + 3)),
        (2, "not a point"),
    ],
)
def test_unsound_keys_are_refused(y, cause, sign_bit):
    with pytest.raises(KeyMaterialError, match=cause):
        PublicKey((y | sign_bit << 255).to_bytes(32, "little"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not a public key"),
        (["a list"], "not a public key"),
        ("ssh-rsa AAAA", "ssh-rsa keys are not supported"),
        ("sk-ssh-ed25519@openssh.com AAAA", "sk-ssh-ed25519@openssh.com keys are not"),
        ("ssh-ed25519 !", "base64"),
        ("ssh-ed25519 AAAA", "not of type"),
        (KEY.public.openssh + "AAAA", "32 bytes"),
        (f"{KEY.public.openssh}\n{KEY.public.openssh}", "several lines"),
    ],
)
def test_bad_openssh_lines(text, cause):
    with pytest.raises(KeyMaterialError, match=cause):
        PublicKey.from_openssh(text)


def test_a_used_public_key_can_go_to_another_process():
    assert KEY.public.verify(KEY.sign(b""), b"")
    assert pickle.loads(pickle.dumps(KEY.public)) == KEY.public


def test_a_private_key_shows_only_its_fingerprint():
    assert repr(KEY) == str(KEY) == f"PrivateKey({KEY.public.fingerprint})"


def test_generated_keys_differ_and_short_seeds_are_refused():
    assert PrivateKey.generate().public != PrivateKey.generate().public
    with pytest.raises(KeyMaterialError, match="32 bytes"):
        PrivateKey.from_seed(b"short")
