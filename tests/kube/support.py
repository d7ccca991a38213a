import asyncio

MAPS = "/api/v1/namespaces/default/configmaps"
UNKNOWN = "/apis/example.com/v1/widgets"


def config_map(name, **data):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data}


async def until(condition, seconds=10):
    """Like `wait_for`, but the loop keeps running."""
    async with asyncio.timeout(seconds):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.02)


def powerless_kubeconfig(plane, *rules):
    """A kubeconfig for a service account that has only these RBAC rules."""
    rbac, name = {"apiVersion": "rbac.authorization.k8s.io/v1"}, {"name": "limited"}
    plane.api.create(
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": name},
        {**rbac, "kind": "ClusterRole", "metadata": name, "rules": list(rules)},
        {
            **rbac,
            "kind": "ClusterRoleBinding",
            "metadata": name,
            "roleRef": {"kind": "ClusterRole", **name},
            "subjects": [{"kind": "ServiceAccount", "namespace": "default", **name}],
        },
    )
    return plane.write_kubeconfig({"token": plane.service_account_token("limited")})
