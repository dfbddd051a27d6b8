import base64
import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from keys.encoding import b64, unb64
from keys.errors import KeyMaterialError


@given(st.binary())
def test_round_trip(data):
    assert b64(data) == base64.b64encode(data).decode()
    assert unb64(b64(data)) == data


@pytest.mark.parametrize("text", ["QR==", "QQ", "QQ==\n", " QQ==", "-_-_", "é", "AAAA====", None])
def test_other_spellings_are_refused(text):
    with pytest.raises(KeyMaterialError, match="base64"):
        unb64(text)


def test_no_two_texts_decode_alike():
    for length in range(10):
        for text in map("".join, itertools.product("AB=", repeat=length)):
            try:
                data = unb64(text)
            except KeyMaterialError:
                continue
            assert b64(data) == text
