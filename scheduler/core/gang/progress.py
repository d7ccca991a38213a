"""What people are told of a group: its status, and a warning when it has waited too long."""

from math import inf

from scheduler.core.instructions import RecordEvent, Reference, ShowGroupStatus
from scheduler.core.outbox import Outbox
from scheduler.core.queued import Group
from scheduler.state.timers import Timers


def report_progress(group: Group, timers: Timers, outbox: Outbox) -> None:
    if group.is_native:  # it has neither such a status nor a timeout
        return
    spec = group.spec
    if spec and group.is_ours and (status := group.status(spec)) != spec.status:
        outbox.append(ShowGroupStatus(spec, status))
    if not (spec and spec.timeout and group.members and group.started < spec.min_member):
        group.waiting_since = None
        timers.cancel(group)
        return
    if group.waiting_since is None:
        group.waiting_since = min(member.since for member in group.members)
    note = f"Fewer than {spec.min_member} members were bound within {spec.timeout:g} s"
    scheduler = next(iter(group.members)).profile.name
    warning = RecordEvent(Reference.to(spec), scheduler, "ScheduleTimeout", note)

    def warn() -> None:
        group.waiting_since = inf  # once for each spell of waiting
        outbox.append(warning)

    timers.set(group, group.waiting_since + spec.timeout, warn)
