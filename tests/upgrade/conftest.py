import pytest

from scheduler.sandbox import VOLUME_CONTROLLERS, WORKLOAD_CONTROLLERS, ControlPlane, Kubelet
from tests.support.cleaning import clean
from tests.upgrade.site import Site


@pytest.fixture(scope="package")
def plane_with_workloads():
    with (
        ControlPlane([*VOLUME_CONTROLLERS, *WORKLOAD_CONTROLLERS]) as plane,
        Kubelet(plane.api, stop_takes=0.5) as kubelet,
    ):
        plane.start_kube_scheduler(longest_backoff=1)
        yield plane, kubelet


@pytest.fixture
def site(plane_with_workloads, tmp_path):
    """An empty cluster with the real controllers and kube-scheduler, and no Berth."""
    plane, kubelet = plane_with_workloads
    kubelet.start_takes = 0
    with Site(plane, kubelet, tmp_path) as site:
        yield site
    clean(plane.api)
    clean(plane.api)  # what the controllers made meanwhile
