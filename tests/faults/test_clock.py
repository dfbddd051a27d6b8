"""A clock that steps back, or jumps ahead."""

from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from ledger.commands.creation import create_ledger
from ledger.commands.submissions import require_room
from ledger.errors import RateLimited, Unavailable
from ledger.events.notes import Attested
from ledger.events.statements import sign_statement
from ledger.queries.ledger import projection_lag
from ledger.runtime.ledger import Ledger
from ledger.settings import Settings
from tests.support.ledgers import ORIGIN, fingerprint
from tests.support.reruns import Lab, advance, claim, kit_folder
from tests.support.traffic import assert_kept, attestation


@pytest.mark.parametrize("step", [timedelta(seconds=2), timedelta(days=400)])
def test_time_in_the_log_never_runs_backwards(any_world, step):
    world = any_world
    (run,) = world.ingest()
    client = world.client(world.operator.signer, app := world.public_app())
    log = app.extensions["kledger"].ledger.log
    receipts = []
    for number, offset in enumerate([timedelta(), step, step, timedelta()]):
        log.clock = lambda offset=offset: datetime.now(UTC) - offset
        receipts.append(client.submit(attestation(client.signer, run, f"Number {number}.")))
    with world.log.view() as view:
        before, during, still, after = (view.event(r["index"]).time for r in receipts)
        assert projection_lag(view, datetime.now(UTC) - timedelta(days=1))[1:] == (4, 0)
    assert before <= during <= still < after
    assert_kept(world, receipts)
    world.assert_sound()


def test_a_clock_far_ahead_writes_nothing_and_freezes_nothing(world):
    (run,), year = world.ingest(), timedelta(days=365)
    client = world.client(world.operator.signer, app := world.public_app())
    log, size = app.extensions["kledger"].ledger.log, world.size
    log.clock = lambda: datetime.now(UTC) + year
    with pytest.raises(Unavailable, match=r"365 days after the last event.*confirm-clock"):
        client.submit(attestation(client.signer, run, "Too early."))
    assert world.size == size
    assert "kledger_clock_jumped 1" in app.test_client().get("/metrics").text
    log.clock = lambda: datetime.now(UTC)
    assert "kledger_clock_jumped 0" in app.test_client().get("/metrics").text
    client.submit(attestation(client.signer, run, "In time."))


def test_the_operator_of_an_idle_ledger_confirms_the_clock(tmp_path, kledger):
    long_ago = datetime.now(UTC) - timedelta(days=90)
    with Ledger(Settings(home=tmp_path / "home"), lambda: long_ago) as ledger:
        create_ledger(ledger, ORIGIN)
    kledger("key", "new", "lab.key")
    register = ("key", "register", "--key", "lab.key", "--name", "A lab")
    assert "confirm-clock" in kledger(*register, status=3).err
    kledger("confirm-clock")
    kledger(*register)


def test_quotas_refill_by_the_real_clock_while_the_log_is_ahead(any_world):
    world, start = any_world, datetime.now(UTC)
    (run,), member = world.ingest(), world.member()
    app = world.public_app(attestations_per_day=2)
    client, log = world.client(member.signer, app), app.extensions["kledger"].ledger.log

    def attest(hours, note):
        log.clock = lambda: now
        now = start + timedelta(hours=hours)
        body = Attested(run, "reproduced")
        client.submit(sign_statement(body, member.signer, ORIGIN, now, {"note": note}).to_dict())

    attest(20 * 24, "While the clock was fast.")
    for day in (0, 25):
        attest(day, f"First at {day}.")
        attest(day + 0.5, f"Second at {day}.")
        with pytest.raises(RateLimited, match="in 23 hours"):
            attest(day + 1, f"Third at {day}.")
    metrics = app.test_client().get("/metrics").text
    skew = float(metrics.partition("\nkledger_clock_skew_seconds ")[2].split()[0])
    assert skew == pytest.approx((20 * 24 - 26) * 3600, abs=1)


def test_submissions_and_device_time_count_by_the_real_clock(world):
    run, lab, member = claim(world), Lab(world), world.member()
    clock = world.log.clock
    advance(world, 20 * 24 * 3600)
    attested = sign_statement(
        Attested(run, "reproduced"), member.signer, ORIGIN, world.log.clock(), {"note": "Early."}
    )
    member.submit(attested.to_dict())
    world.log.clock = clock

    world.operator.request_rerun(run)
    job = lab.take()
    advance(world, 120)
    lab.finish(job)
    assert world.operator.budget()["usedSeconds"] == pytest.approx(120, abs=60)

    app = world.public_app(submissions_per_day=1)
    client, log = world.client(member.signer, app), app.extensions["kledger"].ledger.log
    log.clock = world.log.clock
    client.publish(kit_folder(world, 3000))
    with pytest.raises(RateLimited):
        client.publish(kit_folder(world, 4000))
    advance(world, 25 * 3600)
    with world.log.view() as view:
        one_more = SimpleNamespace(actor=fingerprint(member), body=SimpleNamespace(size=1))
        require_room(view, one_more, app.extensions["kledger"].ledger.settings, world.log.clock())
    assert world.operator.budget()["usedSeconds"] == 0
