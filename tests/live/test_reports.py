"""How requests share their slots. No server takes part: a job stands for a request."""

import asyncio
from collections import Counter
from math import inf

import pytest

from scheduler.live.api import dispatcher as dispatching, reports
from scheduler.live.api.dispatcher import Dispatcher
from scheduler.live.api.reports import OVERDUE_AFTER, STATUS_PATIENCE, Reports, allowed_at_once
from scheduler.live.api.slots import FEWEST, Slots
from scheduler.live.api.window import MOST, QUEUED, Window

BINDING, QUIET = 0.0, 60.0


class Hanging:
    """Reports that never finish, so that those which have begun are all in flight."""

    def __init__(self, since_bind=QUIET, window=2):
        self.begun, self.dropped = [], []
        self.reports = Reports(
            lambda: since_bind, lambda: window, lambda: inf, lambda: self.dropped.append(True)
        )

    def job(self, name):
        async def write():
            self.begun.append(name)
            await asyncio.Event().wait()

        return write

    async def settle(self):
        await asyncio.sleep(0)
        for writer in self.reports.close():
            writer.cancel()
        return self.begun


@pytest.mark.parametrize(
    ("since_bind", "waited", "statuses", "events"),
    [
        (BINDING, 0, 0, 0),
        (BINDING, 2, 1, 0),
        (BINDING, 16, 1, 1),
        (BINDING, 20, 3, 3),
        (BINDING, 600, 32, 32),
        (QUIET, 0, 32, 32),
    ],
)
def test_reports_give_way_to_binds(since_bind, waited, statuses, events):
    assert allowed_at_once(since_bind, waited, STATUS_PATIENCE, 32) == statuses
    assert allowed_at_once(since_bind, waited, OVERDUE_AFTER, 32) == events


async def test_a_status_does_not_wait_for_events_that_hang():
    hanging = Hanging()
    for n in range(50):
        hanging.reports.event("default", n, hanging.job("event"))
    hanging.reports.status("default", "uid", hanging.job("status"))
    assert await hanging.settle() == ["event", "event", "status"]


async def test_a_newer_status_takes_the_place_of_the_one_that_waits():
    hanging = Hanging(window=0)
    for uid, name in (("a", "old"), ("b", "other"), ("a", "new")):
        hanging.reports.status("default", uid, hanging.job(name))
    for job in hanging.reports._statuses.jobs.values():
        task = asyncio.create_task(job())
        await asyncio.sleep(0)
        task.cancel()
    assert await hanging.settle() == ["new", "other"]


async def test_a_full_backlog_loses_the_oldest_event_of_the_noisiest_namespace(monkeypatch):
    monkeypatch.setattr(reports, "MOST_EVENTS", 3)
    hanging = Hanging(window=0)
    for namespace, name in (("quiet", "a"), ("noisy", "b"), ("noisy", "c"), ("noisy", "d")):
        hanging.reports.event(namespace, name, hanging.job(name))
    assert (list(hanging.reports._events.jobs), hanging.dropped) == (["a", "c", "d"], [True])
    await hanging.settle()


def unanswered(count):
    dispatcher = Dispatcher(None, lambda: True, lambda: None, lambda: None)
    for _ in range(count):
        dispatcher.start(asyncio.Event().wait())
    return dispatcher


@pytest.mark.parametrize(
    ("first_answer_within", "requests", "pauses"),
    [(inf, 2 * QUEUED, False), (inf, 3 * QUEUED, True), (0, 3 * QUEUED, False)],
)
async def test_decisions_wait_for_the_start_of_a_burst_and_not_for_requests_that_hang(
    monkeypatch, first_answer_within, requests, pauses
):
    monkeypatch.setattr(dispatching, "_FIRST_ANSWER", first_answer_within)
    monkeypatch.setattr(dispatching, "_PAUSE", inf)
    dispatcher = unanswered(requests)
    await asyncio.sleep(0)
    assert (dispatcher.pause > 0) is pauses
    await dispatcher.close()


async def test_events_wait_for_the_start_of_a_burst_until_it_is_over(monkeypatch):
    monkeypatch.setattr(dispatching, "_FIRST_ANSWER", inf)
    dispatcher, failed, written = unanswered(0), asyncio.Event(), asyncio.Event()

    async def write():
        written.set()

    dispatcher.start(failed.wait())
    dispatcher.reports.event("default", "key", write)
    await asyncio.sleep(2 * reports.QUIET_AFTER)
    assert not written.is_set()
    failed.set()
    await asyncio.wait_for(written.wait(), OVERDUE_AFTER / 2)
    await dispatcher.close()


def submit(slots, namespace, count, granted):
    for _ in range(count):
        slots.submit(namespace, granted.append)


def by_namespace(granted):
    return Counter(slot.flow.key for slot in granted)


async def test_a_namespace_gets_its_share_though_another_has_every_slot():
    slots, granted = Slots(lambda: 32, 512, lambda: inf), []
    submit(slots, "bad", 300, granted)
    submit(slots, "good", 300, granted)
    assert by_namespace(granted) == {"bad": 32, "good": 16}
    slots.close()


async def test_requests_that_hang_make_way_within_their_own_namespace_too():
    slots, granted = Slots(lambda: 32, 200, lambda: 0), []
    submit(slots, "bad", 300, granted)
    while len(granted) < 100:  # noqa: ASYNC110
        await asyncio.sleep(0.01)
    await asyncio.sleep(0.1)
    submit(slots, "good", 1, granted)
    assert by_namespace(granted) == {"bad": 100, "good": 1}  # none may have more than half of all
    slots.close()


async def test_a_flow_that_keeps_failing_narrows():
    slots, granted = Slots(lambda: 32, 512, lambda: inf), []
    submit(slots, "bad", 300, granted)
    for _ in range(100):
        slots.release(granted.pop(0), failed=True)
    assert len(granted) == FEWEST
    slots.close()


def play(window, rounds, seconds, namespace="default"):
    """`seconds` gives a request's time from the number in flight."""
    for _ in range(rounds):
        for _ in range(size := window.size):
            window.answered(namespace, seconds(size), now=0, had_to_wait=True)


def test_the_window_grows_until_a_distant_server_is_busy():
    window = Window()
    play(window, 30, lambda in_flight: max(0.2, in_flight / 500))
    assert window.size == pytest.approx(2 * 0.2 * 500, abs=2)


def test_the_handshakes_of_new_connections_do_not_keep_the_window_small():
    window, connections = Window(), 1
    for _ in range(8):
        for number in range(size := window.size):
            window.answered("default", 0.2 if number < connections else 0.6, 0, had_to_wait=True)
        connections = max(connections, size)
    assert window.size == MOST


def test_the_window_shrinks_when_latency_rises_or_the_server_throttles():
    window = Window()
    play(window, 30, lambda in_flight: max(0.2, in_flight / 500))
    play(window, 30, lambda in_flight: max(0.2, in_flight / 100))
    size = window.size
    assert size == pytest.approx(0.2 * 100 + QUEUED, abs=2)
    for _ in range(size):
        window.throttled("default")
    assert window.size == size // 2


def test_one_namespaces_trouble_does_not_shrink_the_window():
    window = Window()
    play(window, 3, lambda _: 0.2)
    size = window.size
    window.answered("good", 0.2, now=0, had_to_wait=False)
    window.throttled("throttled")
    play(window, 1, lambda _: 9, namespace="slow")
    assert window.size >= size
