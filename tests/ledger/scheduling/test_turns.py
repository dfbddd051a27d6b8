"""Shared jobs, turns, and what keys without a role can make a run's proof carry."""

from dataclasses import replace

import pytest

from ledger.errors import Conflict, Forbidden, RateLimited, Refused
from ledger.projections.projector import catch_up
from tests.support.reruns import Lab, claim, rerun, sweep


def types_in_stream(world, run):
    with world.log.view() as view:
        return [event.body.TYPE for event in view.stream(f"manifest:{run}")]


def test_requests_for_one_run_share_a_job_and_its_verdict(any_world):
    world, lab = any_world, Lab(any_world)
    run, members = claim(world), [world.member() for _ in range(3)]
    first, second = (member.request_rerun(run)["id"] for member in members[:2])
    assert [(r["place"], r["sharedWith"]) for r in world.operator.queue()] == [
        (1, None),
        (1, first),
    ]
    job = lab.take()
    late = members[2].request_rerun(run)["id"]
    assert Lab(world).take() is None and members[2].rerun(late)["state"] == "leased"
    lab.finish(job)
    ended = [world.operator.rerun(id) for id in (first, second, late)]
    assert [(r["verdict"], r["sharedWith"]) for r in ended] == [
        ("confirmed", shared) for shared in (None, first, first)
    ]
    assert list(world.operator.queue()) == [] and lab.take() is None
    assert len(list(world.operator.reruns(run, state="completed"))) == 3
    with pytest.raises(Conflict, match="completed"):
        members[1].cancel_rerun(second, "Too late.")
    world.assert_sound()


def test_one_requesters_cancellation_leaves_the_others_their_job(world):
    run, lab, one, other = claim(world), Lab(world), world.member(), world.member()
    first, second = one.request_rerun(run)["id"], other.request_rerun(run)["id"]
    with pytest.raises(Forbidden):
        one.cancel_rerun(second, "Not mine.")
    one.cancel_rerun(first, "Never mind.")
    job = lab.take()
    assert job.id == second
    lab.finish(job)
    assert [one.rerun(id)["state"] for id in (first, second)] == ["cancelled", "completed"]
    assert world.operator.verify(run, min_level="verified")["ok"]
    world.assert_sound()


def test_requesters_take_turns(world):
    lab, busy, other = Lab(world), world.member(), world.member()
    backlog = [busy.request_rerun(claim(world, 2000 + n))["id"] for n in range(3)]
    lab.finish(lab.take())
    later = [other.request_rerun(claim(world, 3000 + n))["id"] for n in range(2)]
    expected = [later[0], backlog[1], later[1], backlog[2]]
    queue = list(world.operator.queue())
    assert [(r["id"], r["place"]) for r in queue] == list(zip(expected, (1, 2, 3, 4), strict=True))
    for rerun_id in expected:
        job = lab.take()
        assert job.id == rerun_id
        lab.finish(job)


def test_a_flood_of_requests_adds_a_few_events_to_the_runs_stream(any_world):
    world, lab = any_world, Lab(any_world)
    run = claim(world)
    for member in (world.member() for _ in range(6)):
        asked = member.request_rerun(run)["id"]
        job = lab.take()
        member.cancel_rerun(asked, "Never mind.")
        if job and lab.beat(unfit="Busy."):
            lab.finish(job)
    assert types_in_stream(world, run) == [
        "manifest.recorded",
        *("rerun.requested", "rerun.leased", "rerun.cancelled"),
    ]
    assert list(world.operator.queue()) == []
    trail = [event["type"] for event in world.operator.trail(run)]
    assert (trail.count("request.added"), trail.count("request.cancelled")) == (5, 5)
    world.assert_sound()


def test_strangers_get_few_leases_and_role_holders_are_exempt(world):
    run, lab, member = claim(world), Lab(world), world.member()
    for _ in range(world.settings.public_leases_per_run):
        member.request_rerun(run)
        lab.finish(lab.take(), "inconclusive")
    held = member.request_rerun(run)["id"]
    assert lab.take() is None and "used up their leases" in member.rerun(held)["waitingFor"]
    own = world.member("ingester").request_rerun(run)["id"]
    assert world.operator.event(own)["type"] == "rerun.requested"
    lab.finish(lab.take())
    assert (member.rerun(held)["verdict"], member.rerun(held)["sharedWith"]) == ("confirmed", own)


def test_with_more_leases_a_stranger_can_get_a_run_replicated(world):
    world.settings = replace(world.settings, public_leases_per_run=2)
    run, lab, member = claim(world), Lab(world), world.member()
    member.request_rerun(run)
    lab.finish(lab.take())
    member.request_rerun(run)
    assert lab.take() is None
    other = Lab(world, "Other lab")
    other.finish(other.take())
    assert member.run(run)["evidence"]["level"] == "replicated"


def test_a_maintainer_stops_the_job_of_a_quiet_request(world):
    run, lab, member = claim(world), Lab(world), world.member()
    member.cancel_rerun(member.request_rerun(run)["id"], "To use up the budget.")
    quiet = member.request_rerun(run)["id"]
    assert lab.take().id == quiet
    world.operator.cancel_rerun(quiet, "The card is needed.")
    assert lab.beat() is None and sweep(world) == 0
    assert member.rerun(quiet)["state"] == "cancelled"
    world.assert_sound()


def test_no_key_takes_anothers_place_for_a_run(world):
    run, app = claim(world), world.public_app(open_reruns_per_run=2)
    keys = [world.member().signer for _ in range(2)]
    catch_up(world.log)

    def ask(key):
        receipt = world.client(key, app).request_rerun(run)
        catch_up(world.log)
        return receipt

    ask(keys[0]), ask(keys[0])
    with pytest.raises(RateLimited, match="This key has 2"):
        ask(keys[0])
    assert world.operator.rerun(ask(keys[1])["id"])["place"] == 1


def test_only_a_maintainer_asks_for_a_retracted_run(world):
    world.operator.retract(run := claim(world), "Wrong.")
    with pytest.raises(Refused, match="retracted"):
        world.member().request_rerun(run)
    assert rerun(world, run)["verdict"] == "confirmed"
