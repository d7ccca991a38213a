"""What a pod that takes a device and frees it costs beside 2,000 that wait for devices in vain.

The figure is the engine's CPU time, with all the retries that the pod causes.
"""

import time

from scheduler.core.engine import Engine
from scheduler.memory.device_builders import claim_template, device, device_class, device_request
from scheduler.testing import World, node, pod
from tests.support.devices import ATTRIBUTES, machine, same

NODES, WAITING, VISITS = 200, 2000, 20
GPU = "example.com/gpu"


def claiming(n, selector="true", count=1, **devices):
    """Each has a selector of its own."""
    wish = device_request(f"{selector} && {n} >= 0", count=count)
    return claim_template(f"t{n}", {"r": wish}, **devices), pod(f"w{n}", claim_templates=[f"t{n}"])


HOPELESS = {
    "no device matches": lambda n: claiming(n, f"{ATTRIBUTES}.index > 99"),
    "no node has so many": lambda n: claiming(n, count=9),
    "no node has so many free": lambda n: claiming(n, count=8),
    "no two keep a constraint": lambda n: claiming(n, count=2, constraints=[same("index")]),
    "an extended resource": lambda n: [pod(f"w{n}", requests={GPU: 9})],
}


def timed(method, spent):
    def run(*arguments, **more):
        started = time.process_time()
        try:
            return method(*arguments, **more)
        finally:
            spent.append(time.process_time() - started)

    return run


def main():
    spent = []
    for name in ("put", "delete", "decide", "answered", "advance"):
        setattr(Engine, name, timed(getattr(Engine, name), spent))
    for story, waiter in HOPELESS.items():
        world = World()
        world.add(device_class("gpu", extendedResourceName=GPU), claim_template("one"))
        cards = [device(f"d{at}", {"index": at}) for at in range(8)]
        world.add(*(each for n in range(NODES) for each in machine(f"n{n}", cards)))
        world.add(node("device-plugin", allocatable={GPU: 8}))
        for n in range(NODES):
            at = {"kubernetes.io/hostname": f"n{n}"}
            world.add(pod(f"resident-{n}", claim_templates=["one"], nodeSelector=at))
        world.add(*(each for n in range(WAITING) for each in waiter(n)))
        spent.clear()
        for _ in range(VISITS):
            world.add(pod("visitor", claim_templates=["one"]))
            assert world.node_of("visitor")
            world.delete("Pod", "visitor")
            world.wait(1)
        print(f"{story:28} {1000 * sum(spent) / VISITS:8.2f} ms", flush=True)


if __name__ == "__main__":
    main()
