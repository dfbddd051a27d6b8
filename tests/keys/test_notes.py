import json

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from keys.errors import BadSignature, KeyMaterialError
from keys.notes import NoteKey, check_name, open_note, sign_note, split_note
from tests.support.known_note import LOG, LOG_LINE, LOG_VKEY, NOTE, TEXT, WITNESS_LINE, WITNESS_VKEY

KEY = NoteKey("example.com/log", LOG.public)


def test_published_note(shared_data):
    case = json.loads((shared_data / "vectors/signed-note.json").read_bytes())
    key = NoteKey.parse(case["verifier_key"])
    assert key.vkey == case["verifier_key"]
    assert open_note(case["note"], key) == case["text"]


def test_known_note():
    assert KEY.vkey == LOG_VKEY
    assert NoteKey.parse(LOG_VKEY) == KEY
    assert sign_note(TEXT, KEY.name, LOG) == NOTE
    assert split_note(NOTE + WITNESS_LINE) == (TEXT, [LOG_LINE, WITNESS_LINE])


@given(st.text(st.characters(min_codepoint=32, codec="utf-8") | st.just("\n")))
@example(f"\n\n{NOTE}\u2028\x85")
def test_any_text_comes_back(body):
    assert open_note(sign_note(body + "\n", KEY.name, LOG), KEY) == body + "\n"


def test_no_character_can_change_unnoticed():
    for at, character in enumerate(NOTE):
        with pytest.raises(KeyMaterialError):
            open_note(NOTE[:at] + chr(ord(character) ^ 1) + NOTE[at + 1 :], KEY)


def test_other_keys_are_passed_over_but_do_not_count():
    assert open_note(f"{TEXT}\n{WITNESS_LINE * 99}{LOG_LINE}", KEY) == TEXT
    with pytest.raises(BadSignature, match="no signature by"):
        open_note(f"{TEXT}\n{WITNESS_LINE}", KEY)


def test_a_false_line_of_the_key_sinks_a_true_one():
    with pytest.raises(BadSignature, match="does not verify"):
        open_note(NOTE + KEY.line(bytes(64)), KEY)


@pytest.mark.parametrize(
    ("note", "cause"),
    [
        ("", "end with a newline"),
        (NOTE[:-1], "end with a newline"),
        (NOTE + "\n", "no signature lines"),
        (NOTE.replace("\n", "\r\n"), "U.000D"),
        ("\ud800" + NOTE, "U.D800"),
        (NOTE.replace("—", "-"), "must read"),
        (NOTE + "— name AAAA\n", "too short"),
        (NOTE + "— name !\n", "base64"),
        (NOTE + WITNESS_LINE * 100, "at most 100"),
    ],
    ids=range(9),
)
def test_malformed_notes(note, cause):
    with pytest.raises(KeyMaterialError, match=cause):
        split_note(note)


@pytest.mark.parametrize("name", ["", "a b", "a+b", "a\nb", "a\u00a0b", "a\0", "\udc80"], ids=ascii)
def test_bad_names(name):
    with pytest.raises(KeyMaterialError, match="cannot name a key"):
        check_name(name)


@pytest.mark.parametrize(
    ("vkey", "cause"),
    [
        ("example.com/log", r"NAME\+ID\+KEY"),
        (LOG_VKEY.replace("d455c521", "D455C521"), "id does not fit"),
        (LOG_VKEY.replace("/log", "/other"), "id does not fit"),
        (LOG_VKEY[:-1], "base64"),
        (LOG_VKEY[:-4], "32 bytes"),
        (WITNESS_VKEY, "type 0x01, not 0x04"),
    ],
)
def test_bad_verifier_keys(vkey, cause):
    with pytest.raises(KeyMaterialError, match=cause):
        NoteKey.parse(vkey)
