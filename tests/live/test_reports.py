import asyncio

import pytest

from scheduler.live import reports
from scheduler.live.reports import REPORTS_AT_ONCE, Reports

BINDING, BETWEEN_BINDS, QUIET = 0.0, 0.01, 60.0


class Desk:
    """Reports that never finish, so that those which have begun are all in flight."""

    def __init__(self, since_urgent):
        self.begun, self.dropped = [], []
        self.reports = Reports(lambda: since_urgent, lambda: self.dropped.append(True))

    def job(self, name):
        async def write():
            self.begun.append(name)
            await asyncio.Event().wait()

        return write

    async def settle(self):
        for _ in range(2 * REPORTS_AT_ONCE):
            await asyncio.sleep(0)
        for writer in self.reports.writers:
            writer.cancel()
        return self.begun


@pytest.mark.parametrize(
    ("since_urgent", "ran_out", "in_flight"),
    [
        (BINDING, None, 0),
        (BETWEEN_BINDS, None, 1),
        (BINDING, "STATUS_PATIENCE", 1),
        (BINDING, "OVERDUE_AFTER", REPORTS_AT_ONCE),
        (QUIET, None, REPORTS_AT_ONCE),
    ],
)
async def test_statuses_give_way_to_binds_and_go_before_events(
    monkeypatch, since_urgent, ran_out, in_flight
):
    for patience in ("STATUS_PATIENCE", "OVERDUE_AFTER"):
        monkeypatch.setattr(reports, patience, -1 if patience == ran_out else 600)
    desk = Desk(since_urgent)
    for n in range(50):
        desk.reports.event(n, desk.job("event"))
        desk.reports.status(f"uid-{n}", desk.job("status"))
    assert await desk.settle() == ["status"] * in_flight


async def test_a_newer_status_takes_the_place_of_the_one_that_waits():
    desk = Desk(QUIET)
    for uid, name in (("a", "old"), ("b", "other"), ("a", "new")):
        desk.reports.status(uid, desk.job(name))
    assert await desk.settle() == ["new", "other"]


async def test_a_full_backlog_loses_its_oldest_event_and_says_so(monkeypatch):
    monkeypatch.setattr(reports, "MOST_EVENTS", 2)
    desk = Desk(QUIET)
    for name in "abc":
        desk.reports.event(name, desk.job(name))
    assert (await desk.settle(), desk.dropped) == (["b", "c"], [True])
