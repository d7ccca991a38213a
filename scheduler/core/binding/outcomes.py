"""A bind's tries. Its room is never freed while one of them may have succeeded."""

from typing import assert_never

from scheduler.core.binding.cycle import BindingCycle
from scheduler.core.binding.reservations import Reservation, Reservations
from scheduler.core.instructions import BindOutcome, BindStep
from scheduler.core.lifecycle import Lifecycle
from scheduler.core.queued import Group
from scheduler.core.states import State, Trigger
from scheduler.framework.answers import Bind
from scheduler.model import Pod

# The API server gives up on a request after a minute; until then one without a reply may land.
LINGERS_FOR = 65.0


class BindOutcomes:
    """`clock` is a monotonic one, since a jump of the wall clock must not free any room."""

    def __init__(
        self, lifecycle: Lifecycle, reservations: Reservations, cycle: BindingCycle
    ) -> None:
        self._lifecycle, self._reservations, self._cycle = lifecycle, reservations, cycle

    def start(self, bind: Bind) -> bool:
        """Whether to send a try. This is the last chance to notice that the pod no longer fits."""
        reservation = self._of(bind)
        if reservation is None:
            return False
        queued = reservation.queued
        if queued.state is State.BIND_QUEUED:
            if queued.group and not self._can_start_whole(queued.group):
                return False
            if reservation.disturbed and self._cycle.misfits([reservation]):
                self._cycle.take_back(queued, f'the pod no longer fits on node "{bind.node_name}"')
                return False
            self._lifecycle.move(queued, Trigger.SEND)
        return True

    def answered(self, bind: Bind, outcome: BindOutcome, message: str, clock: float) -> BindStep:
        reservation = self._of(bind)
        if reservation is None:
            return BindStep.STOP
        queued, is_unknown = reservation.queued, reservation.queued.state is State.BIND_UNKNOWN
        match outcome:
            case BindOutcome.NOT_APPLIED:
                if not is_unknown:
                    self._lifecycle.move(queued, Trigger.NOT_APPLIED)
                return BindStep.RETRY
            case BindOutcome.FAILED | BindOutcome.NO_ANSWER:
                if outcome is BindOutcome.NO_ANSWER:
                    reservation.may_land_until = clock + LINGERS_FOR
                self._lifecycle.move(queued, Trigger.NO_ANSWER)
                return BindStep.RETRY
            case BindOutcome.CONFLICT | BindOutcome.REFUSED:
                reservation.refusal = message
                if is_unknown or outcome is BindOutcome.CONFLICT:
                    return BindStep.READ_POD
                return self._give_up(reservation)
            case _:
                assert_never(outcome)

    def checked(self, bind: Bind, pod: Pod | None, clock: float) -> BindStep:
        """`pod` is the server's, or None if it is gone."""
        reservation = self._of(bind)
        if reservation is None or (pod and pod.node_name):
            return BindStep.STOP  # here or elsewhere, the watch will move its room
        if pod is None or pod.terminating or clock > reservation.may_land_until:
            return self._give_up(reservation)
        return BindStep.RETRY

    def _of(self, bind: Bind) -> Reservation | None:
        """None once the pod has been seen bound or gone, or has lost its place."""
        reservation = self._reservations.get(bind.pod.uid)
        return reservation if reservation and reservation.bind is bind else None

    def _can_start_whole(self, group: Group) -> bool:
        """While nothing has landed, a group can still be kept from starting in part."""
        if group.started or group.in_flight:
            return True
        members = [self._reservations[member.pod.uid] for member in group.reserved]
        misfits = self._cycle.misfits([member for member in members if member.disturbed])
        if group.placed - len(misfits) < group.minimum:
            self._cycle.place_anew(group, list(group.reserved))
            return False
        for member in misfits:
            member.disturbed = True
        return True

    def _give_up(self, reservation: Reservation) -> BindStep:
        message = f'binding to node "{reservation.node.name}" was refused: {reservation.refusal}'
        self._cycle.abandon(reservation.queued, message, Trigger.BIND_REFUSED)
        return BindStep.REFUSED
