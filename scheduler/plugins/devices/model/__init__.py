"""The kinds of resource.k8s.io/v1, as typed objects."""

from scheduler import Object


class DeviceObject(Object, frozen=True):
    """Before Kubernetes 1.34 there are none. Snapshots leave out drivers' opaque parameters."""

    api_version = "resource.k8s.io/v1"
    optional = True
