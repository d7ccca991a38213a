"""Generated selectors get the real kube-scheduler's verdicts.

BERTH_SELECTORS sets how many, and BERTH_SEED chooses others.
"""

import json
import math
import os
from itertools import islice
from random import Random

import pytest

from scheduler.memory.device_builders import (
    DEVICE_DRIVER,
    device_class,
    device_request,
    resource_claim,
    resource_slice,
)
from scheduler.plugins.devices.cel.selector import Selector
from scheduler.plugins.devices.cel.values import CelError, Uint
from scheduler.plugins.devices.model.slices import ResourceSlice
from scheduler.sandbox import ApiError, wait_for
from scheduler.testing import node, pod
from tests.devices.support import encode
from tests.live.random_selectors import DEVICES, expressions
from tests.support.devices import has_devices, results

COUNT = int(os.environ.get("BERTH_SELECTORS", "200"))
SLICE = resource_slice("s", DEVICES)
LISTED = ResourceSlice.decode(encode(SLICE)).devices
NAMESPACE = "selectors"
ERROR = "an error"


def written(value):
    """As a CEL literal, if it can be one."""
    if isinstance(value, list):
        return f"[{', '.join(f'dyn({written(item)})' for item in value)}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{written(k)}: {written(v)}' for k, v in value.items())}}}"
    if isinstance(value, bytes):
        return repr(value)
    if isinstance(value, float) and not math.isfinite(value):
        return f"double('{value}')"
    return json.dumps(value, ensure_ascii=False) + "u" * isinstance(value, Uint)


def as_selector(expression):
    """Compared with the value that Berth finds, so that any other value changes the verdict."""
    try:
        return f"dyn({expression}) == {written(Selector(expression).value(*ask(0)))}"
    except (CelError, TypeError):
        return f"dyn({expression}) != null"


def ask(position):
    return DEVICE_DRIVER, LISTED[position], lambda steps: None


def our_verdict(selector):
    answers = {each.name: Selector(selector).evaluate(*ask(n)) for n, each in enumerate(LISTED)}
    if any(isinstance(answer, str) for answer in answers.values()):
        return ERROR
    return [name for name, passes in answers.items() if passes]


def their_verdicts(api, selectors):
    """By selector, without those that the API server refuses."""
    accepted = {}
    for name, selector in selectors.items():
        request = device_request(selector, count="All", adminAccess=True)
        try:
            api.create(resource_claim(f"{NAMESPACE}/{name}", {"all": request}))
        except ApiError as error:
            assert error.status == 422, error
            continue
        accepted[name] = selector
        api.create(pod(f"{NAMESPACE}/{name}", schedulerName="peer", resource_claims=[name]))

    def verdict(name):
        if api.node_of(name, NAMESPACE):
            return [[each["device"] for each in results(api.get("ResourceClaim", name, NAMESPACE))]]
        why = api.why_pending(name, NAMESPACE)
        return [ERROR] if "CEL" in why else [[]] if "cannot allocate" in why else None

    verdicts = {s: wait_for(lambda name=name: verdict(name))[0] for name, s in accepted.items()}
    for name in accepted:
        api.delete("Pod", name, NAMESPACE)
    return verdicts


def test_generated_selectors_get_kube_schedulers_verdicts(api, kube_scheduler):
    if not has_devices(api):
        pytest.skip("this version of Kubernetes has no devices")
    labels = {"resource.kubernetes.io/admin-access": "true"}
    metadata = {"name": NAMESPACE, "labels": labels}
    api.create({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
    api.create(node("n"), device_class("gpu"), SLICE)
    kube_scheduler("peer")
    generated = expressions(Random(int(os.environ.get("BERTH_SEED", "0"))))
    numbered = ((f"s{n}", as_selector(each)) for n, each in enumerate(islice(generated, COUNT)))
    theirs = {}
    while batch := dict(islice(numbered, 100)):
        theirs |= their_verdicts(api, batch)
    ours = {selector: our_verdict(selector) for selector in theirs}
    differing = [f"{s}: {ours[s]}, not {theirs[s]}" for s in theirs if ours[s] != theirs[s]]
    assert not differing, "\n".join(sorted(differing, key=len))
    errors = list(theirs.values()).count(ERROR)
    print(f"{len(theirs)} selectors compared, of which {errors} fail on a device")
    assert len(theirs) > COUNT / 2 > errors > 0
