"""Emptying the cordoned nodes of one wave, pod by pod."""

import time
from collections.abc import Awaitable, Callable, Sequence

import msgspec

from scheduler.kube.client import Reply
from scheduler.kube.retry import Backoff, message_of
from scheduler.model import Pod
from scheduler.model.node import CORDON
from scheduler.offline.questions.drain_plan import Wave
from scheduler.offline.questions.drain_plan.data_loss import (
    LEAVES_HOST_PATH,
    host_path_data,
    loss_by_eviction,
)
from scheduler.offline.questions.drain_plan.default_budgets import DefaultBudget
from scheduler.offline.questions.drain_plan.options import Options
from scheduler.offline.records import some
from scheduler.offline.simulation.pods import is_alive, is_node_bound
from scheduler.upgrade.events import Events, Stopped
from scheduler.upgrade.marks import Nodes
from scheduler.upgrade.pods import Grouped, Pods, is_serving, states, workload_of
from scheduler.upgrade.server import Server

_PAUSE = Backoff(first=0.25, longest=2.0)
_SAFE_MARGIN = 16  # ready pods to spare, beyond which the watch is taken at its word
_MOST_ROUNDS = 5  # of pods that come to a node while it is emptied


class _Cause(msgspec.Struct):
    message: str = ""


class _Details(msgspec.Struct):
    causes: list[_Cause] = []


class _Refusal(msgspec.Struct):
    details: _Details | None = None


class Evictor:
    def __init__(
        self,
        wave: Wave,
        options: Options,
        budget_of: Callable[[Pod], DefaultBudget | None],
        members: Grouped,
        pods: Pods,
        nodes: Nodes,
        server: Server,
        events: Events,
        on_unplanned: Callable[[str, list[Pod]], Awaitable[None]],
    ) -> None:
        """`members` are the pods by their default budget."""
        self._wave, self._options, self._budget_of, self._members = (
            wave,
            options,
            budget_of,
            members,
        )
        self._pods, self._nodes, self._server, self._events = pods, nodes, server, events
        self._on_unplanned, self._names = on_unplanned, set(wave.nodes)
        self.given_up: dict[str, str] = {}  # why, by the node's name
        self._doomed: set[str] = set()  # the UIDs of pods whose eviction may have landed
        self._evicted: set[str] = set()  # and of those for which that is certain
        self._owners: set[object] = set()  # theirs
        self._refusals: dict[str, tuple[int, float, str]] = {}  # how many, until when, and why

    async def empty(self) -> None:
        wave, down = self._wave, set(self._wave.down)
        here = {pod.key: pod for name in wave.nodes for pod in self._pods.to_evict(name)}
        planned = [here.pop(key) for key in wave.evictions if key in here]
        for pod in planned:
            self._look_at(pod, self._pods.json(pod), is_planned=True)
        unplanned = [(pod, self._pods.json(pod)) for pod in here.values()]
        urgent = set(wave.evictions[: wave.one_by_one])
        moving = [pod for pod in planned if pod.key not in down and pod.key not in urgent]
        moving += await self._admit(unplanned)
        for pod in (pod for pod in planned if pod.key in urgent):
            await self._move([pod], {workload_of(pod)})
        # A StatefulSet makes no pod behind one that is down, so the others need their nodes first.
        waiting = [pod for pod in planned if pod.key in down]
        await self._move(moving, {w for w in map(workload_of, waiting) if w.startswith("Stateful")})
        await self._evict(waiting)
        came_late: set[object] = set()
        for _ in range(_MOST_ROUNDS):
            await self._events.until(self._still_terminating)
            if not (late := await self._admit(await self._left_over(came_late))):
                return
            await self._evict(late)
        raise Stopped(f"pods keep coming to cordoned nodes: {some([pod.key for pod in late])}")

    def _look_at(self, pod: Pod, json: bytes, is_planned: bool) -> None:
        why = loss_by_eviction(pod, json, self._options)
        if not (why or is_planned) and (place := host_path_data(pod, json, self._options)):
            why = LEAVES_HOST_PATH.format(place) if is_alive(pod) else None
        if why:
            self.given_up[pod.node_name] = f"{pod.key}: {why}"

    async def _admit(self, unplanned: Sequence[tuple[Pod, bytes]]) -> list[Pod]:
        """Pods that have come since the plan was made are held to the same rules."""
        for pod, json in unplanned:
            self._look_at(pod, json, is_planned=False)
        pods = [pod for pod, _ in unplanned if pod.node_name not in self.given_up]
        for name in {pod.node_name for pod in pods}:
            await self._on_unplanned(name, [pod for pod in pods if pod.node_name == name])
        return pods

    async def _left_over(self, came_late: set[object]) -> list[tuple[Pod, bytes]]:
        """But for those that would only be back, as they tolerate the cordon or name the node."""
        found, back = [], []
        for name in sorted(self._names - self.given_up.keys()):
            for pod, json in await self._server.pods(fieldSelector=f"spec.nodeName={name}"):
                if is_node_bound(pod) or pod.uid in self._evicted:
                    continue
                owner, place = (pod.namespace, pod.owner), (pod.namespace, pod.owner, name)
                is_back = pod.tolerates(CORDON) or place in came_late
                if pod.owner and owner in self._owners and is_back:
                    back.append(pod)
                else:
                    found.append((pod, json))
        came_late.update((pod.namespace, pod.owner, pod.node_name) for pod, _ in found)
        if back and not found:
            self._doomed.update(pod.uid for pod in back)
            for pod in back:
                await self._events.until(lambda: self._objection(pod))  # noqa: B023 - awaited here
            keys = sorted(pod.key for pod in back)
            text = f"Leaving {some(keys)}, which no cordon keeps away"
            self._events.tell("left", text, pods=keys)
        return found

    async def _move(self, pods: list[Pod], awaited: set[str]) -> None:
        """Then waits until the pods of these workloads have nodes again."""

        def is_placed(pod: Pod) -> bool:
            return bool(pod.node_name) and is_alive(pod) and pod.uid not in self._doomed

        before = {w: self._pods.count(w, is_placed) for w in awaited & {*map(workload_of, pods)}}
        await self._evict(pods)
        await self._events.until(
            lambda: (why := self._pods.short(before, is_placed)) and f"pods to be placed: {why}"
        )

    async def _evict(self, pods: list[Pod]) -> None:
        """In their order. One that is refused is tried again, and lets the others pass."""
        left = pods

        async def try_each() -> str:
            nonlocal left
            reasons = [(pod, await self._try(pod)) for pod in left]
            left = [pod for pod, why in reasons if why]
            more = f"; and {len(left) - 1} more" if len(left) > 1 else ""
            return next((why + more for _, why in reasons if why), "")

        await self._events.until(try_each, progress=lambda: len(left))

    async def _try(self, pod: Pod) -> str:
        """Says why it is still there."""
        if pod.node_name in self.given_up:
            return ""
        count, not_before, why = self._refusals.get(pod.uid, (0, 0.0, ""))
        if time.monotonic() < not_before:
            return why
        may_have_landed = pod.uid in self._doomed
        # The server charges a budget before it compares the UID. A second eviction would make a
        # successor of the same name count as disrupted for two minutes.
        if may_have_landed and not await self._is_there(pod):
            self._note_evicted(pod)
            return ""
        if why := await self._objection(pod):
            return why
        self._doomed.add(pod.uid)
        outcome = await self._server.evict(pod)
        status = outcome.status if isinstance(outcome, Reply) else None
        # A 409 is for a namesake, but also for a budget that others write to at the same time.
        if status in (200, 201, 404) or (status == 409 and not await self._is_there(pod)):
            self._note_evicted(pod)
            return ""
        if status and status < 500 and not may_have_landed:
            self._doomed.remove(pod.uid)
        why = f"the eviction of {pod.key}: {_explained(outcome) or message_of(outcome)}"
        self._refusals[pod.uid] = count + 1, time.monotonic() + _PAUSE(count + 1), why
        return why

    def _note_evicted(self, pod: Pod) -> None:
        self._evicted.add(pod.uid)
        self._owners.add((pod.namespace, pod.owner))
        text = f"Evicted {pod.key} from {pod.node_name}"
        self._events.tell("evicted", text, pod=pod.key, node=pod.node_name)

    async def _is_there(self, pod: Pod) -> bool:
        found = await self._server.pods(pod.namespace, fieldSelector=f"metadata.name={pod.name}")
        return any(each.uid == pod.uid and not each.terminating for each, _ in found)

    async def _objection(self, pod: Pod) -> str:
        """Of its default budget. The Eviction API looks after the real ones."""
        if (budget := self._budget_of(pod)) is None:
            return ""
        members = self._members[budget]
        margin, why = self._margin(pod, budget, members)
        if not why and margin < _SAFE_MARGIN:
            shared = set(pod.labels.items()).intersection(*(m.labels.items() for m in members))
            selector = ",".join(f"{key}={value}" for key, value in sorted(shared))
            listed = await self._server.pods(pod.namespace, labelSelector=selector)
            members = [each for each, _ in listed if self._budget_of(each) is budget]
            _, why = self._margin(pod, budget, members)
        return why

    def _margin(self, pod: Pod, budget: DefaultBudget, members: list[Pod]) -> tuple[int, str]:
        """How many ready pods would be left to spare, and why it may not go if it may not."""
        ready = [each for each in members if is_serving(each)]
        others = sum(each.uid != pod.uid and each.uid not in self._doomed for each in ready)
        # A StatefulSet may have grown, and a Deployment needs one however many it has.
        size = max(budget.size, sum(map(is_alive, members)))
        if (margin := others - budget.needed(size)) >= 0:
            return margin, ""
        if all(each.uid != pod.uid for each in ready):  # its going costs nothing
            return margin, ""
        ill = states(each for each in members if not (is_serving(each) or each.finished))
        why = budget.why(others + 1, size) + (f"; {ill}" if ill else "")
        return margin, f"the eviction of {pod.key}: {why}"

    def _still_terminating(self) -> str:
        """A node that is not ready may never say that a pod has stopped."""
        nodes = (self._nodes.by_name.get(name) for name in self._names - self.given_up.keys())
        pods = (
            pod for node in nodes if node and node.ready for pod in self._pods.by_node[node.name]
        )
        keys = sorted(pod.key for pod in pods if pod.uid in self._evicted)
        return f"{some(keys)} to terminate" if keys else ""


def _explained(outcome: object) -> str:
    """Only the details of a refusal name the budget."""
    try:
        details = msgspec.json.decode(getattr(outcome, "body", b""), type=_Refusal).details
    except msgspec.DecodeError:
        return ""
    return "; ".join(cause.message for cause in details.causes) if details else ""
