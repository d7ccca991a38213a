import re

import pytest

from scheduler.core.lifecycle import IllegalMove
from scheduler.core.states import TRANSITIONS, State, Trigger
from scheduler.testing import node, pod
from tests.simulation.storm import Storm
from tests.support import ROOT


def test_the_docs_show_the_table_of_transitions():
    page = (ROOT / "docs/architecture.md").read_text()
    table = page.partition("| trigger | from | to |")[2].partition("\n\n")[0]
    rows = re.findall(r"^\| (\w[^|]*) \| ([^|]*) \| ([^|]*) \|", table, re.MULTILINE)
    queued = re.search(r"A pod is \*queued\* while it is (.*?)\.", page)[1].replace(" or ", ", ")
    anything = ", ".join(state for state in State if state is not State.DONE)
    shown = {
        trigger: (
            set(olds.replace("queued pods", queued).replace("any", anything).split(", ")),
            new,
        )
        for trigger, olds, new in rows
    }
    assert shown == {trigger: (set(olds), new) for trigger, (olds, new) in TRANSITIONS.items()}


def bind_without_an_answer():
    storm = Storm()
    storm.create(node("a"), pod("p", cpu=4), pod("q", cpu=4))
    for kind in storm.watches:
        storm.deliver(kind, 10)
    storm.engine.decide()
    storm.send(0, "lost request")
    return storm, next(iter(storm.engine.pods.values()))


def test_a_refusal_frees_the_room_only_once_an_unanswered_try_can_no_longer_land():
    storm, queued = bind_without_an_answer()
    storm.wait(60)
    storm.send(0, "refused")
    assert queued.state is State.BIND_UNKNOWN
    storm.wait(6)
    storm.send(0, "refused")
    assert queued.state is State.ERROR_BACKOFF


def test_no_other_move_is_possible():
    storm, queued = bind_without_an_answer()
    with pytest.raises(IllegalMove, match="no lose place in the state bind unknown"):
        storm.engine._queue._lifecycle.move(queued, Trigger.LOSE_PLACE)
