"""The rerun queue, its runners, and one rerun."""

from flask import Response

from api.context import projected, service
from api.pages.plots import rerun_plot
from api.pages.rendering import page, render
from api.schemas.common import PageQuery, ReadQuery
from ledger.queries import reruns
from ledger.queries.paging import MAX_LIMIT


@page("/reruns", PageQuery)
def reruns_page(min_size: int, cursor: str | None, limit: int) -> Response:
    """The queue, the runners, and past reruns."""
    settings, now = service().ledger.settings, service().ledger.log.clock()
    with projected(min_size) as view:
        queue = reruns.queue(view, settings, now, None, MAX_LIMIT)
        runners = reruns.list_runners(view, settings, now)["items"]
        every = reruns.list_reruns(view, settings, now, cursor, limit)
        budget, rules = reruns.budget(view, settings, now), reruns.rules(view)
    return render(
        "reruns.html", queue=queue, runners=runners, every=every, budget=budget, rules=rules
    )


@page("/reruns/<int:id>", ReadQuery)
def rerun_page(id: int, min_size: int) -> Response:
    """One rerun, with its samples."""
    ledger = service().ledger
    with projected(min_size) as view:
        rerun = reruns.rerun_in_full(view, ledger.settings, ledger.log.clock(), id)
        origin = view.authority.origin
    return render("rerun.html", rerun=rerun, plot=rerun_plot(rerun), origin=origin)
