"""A stored entry comes back as the very bytes that were signed."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ledger.db.packed_entries import pack_entry, stored_event, unpack_entry
from ledger.errors import CheckFailed
from ledger.events.entries import read_entry

RELEASED = Path(__file__).parents[2] / "fixtures/format-1/ledger.db"


@pytest.fixture(scope="module")
def entries():
    with closing(sqlite3.connect(f"{RELEASED.as_uri()}?immutable=1", uri=True)) as database:
        return [entry for (entry,) in database.execute("SELECT entry FROM events ORDER BY idx")]


def test_every_released_type_of_entry_shrinks_and_comes_back(entries):
    packed = list(map(pack_entry, entries))
    assert list(map(unpack_entry, packed)) == entries
    assert list(map(stored_event, packed)) == list(map(read_entry, entries))
    assert sum(map(len, packed)) < 0.55 * sum(map(len, entries))


def test_an_envelope_spelt_otherwise_is_stored_as_it_is(entries):
    entry = entries[5]
    keyid = json.loads(entry)["signatures"][0]["keyid"].encode()
    short_key = entry.replace(keyid, b"SHA256:" + b"A" * 42 + b"=")
    for other in (json.dumps(json.loads(entry)).encode(), entry + b"\n", b"{}", short_key):
        assert pack_entry(other) == unpack_entry(other) == other


@given(at=st.integers(1, 5000), byte=st.binary(max_size=2))
def test_an_altered_envelope_comes_back_as_altered(entries, at, byte):
    at = at % (len(entries[5]) - 1) + 1
    altered = entries[5][:at] + byte + entries[5][at + 1 :]
    assert unpack_entry(pack_entry(altered)) == altered


def test_every_flipped_bit_after_the_tag_is_named_as_damage(entries):
    packed = pack_entry(entries[5])
    for bit in range(8 * (len(packed) - 1)):
        with pytest.raises(CheckFailed, match="damaged"):
            unpack_entry((int.from_bytes(packed) ^ 1 << bit).to_bytes(len(packed)))
