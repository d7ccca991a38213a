"""Making room on a full node: by moving neighbours, or by preempting them."""

from collections.abc import Sequence

from scheduler import Node, Pod
from scheduler.framework.profile import Profile
from scheduler.offline.simulation.pods import is_node_bound
from scheduler.offline.simulation.simulator import Simulation
from scheduler.plugins.make_way.movable import Movable
from scheduler.plugins.make_way.search import Search
from scheduler.plugins.rules import Rule, RuleArgs
from scheduler.plugins.volumes.zone import is_tying

_HIGHEST_USER_PRIORITY = 1_000_000_000
_MOST_PRIORITIES = 5


def fewest_moves(pod: Pod, node: Node, simulation: Simulation) -> list[Pod]:
    """The neighbours that make-way would choose, if any, in an order in which they find nodes."""
    cluster, row = simulation.cluster, simulation.cluster.nodes.info(node)
    may_move, refusal = cluster.index(Movable).may_move, simulation.budgets.refusal
    staying = (info.pod for info in row.pods.values() if not (info.hold or info.is_leaving))
    movable = [other for other in staying if may_move(other, pod) and not refusal(other)]

    def search(profile: Profile) -> list[Pod]:
        verdict = profile.run_filters(pod, cluster.nodes.mask([row.index]), thorough=True)
        resources = [refusal.short_of for _, refusal in verdict.refusals if refusal.short_of]
        way = Search(cluster, pod, verdict, resources, lambda _: True).on(
            row, movable, len(movable)
        )
        return [moved for moved, _ in way.moves] if way else []

    return simulation.ask(pod, search, lambda _: []) if movable else []


def would_make_way(pod: Pod, moved: Sequence[Pod], simulation: Simulation) -> bool:
    """Whether that rule is off, and would make these moves if it were on."""
    storage = simulation.cluster.storage
    volumes = filter(None, map(storage.volume_of, storage.claims_of(pod)))
    return (
        Rule.MAKE_WAY not in simulation.cluster.rules
        and pod.shape.may_preempt
        and not pod.group_key
        and any(map(is_tying, volumes))
        and len(moved) <= RuleArgs.make_way_burst
        and all(n <= account.allowed for account, n in simulation.budgets.spending(moved).items())
    )


def priorities_on(node: Node, pod: Pod, simulation: Simulation) -> list[int]:
    """Those of its neighbours that the pod does not outrank and could, from the lowest."""
    found = {other.priority for other in simulation.bound_to([node]) if not is_node_bound(other)}
    in_reach = (each for each in found if pod.priority <= each < _HIGHEST_USER_PRIORITY)
    return sorted(in_reach)[:_MOST_PRIORITIES] if pod.shape.may_preempt else []
