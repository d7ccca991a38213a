"""Amounts of resources, as people write them."""

_BINARY = (("Ti", 2**40), ("Gi", 2**30), ("Mi", 2**20), ("Ki", 2**10))


def amount(resource: str, count: int) -> str:
    """Rounded up, so that what is said to be lacking is enough."""
    if resource == "cpu":
        return f"{count}m" if count % 1000 else str(count // 1000)
    if resource in ("memory", "storage", "ephemeral-storage") or resource.startswith("hugepages-"):
        for suffix, unit in _BINARY:
            if count >= unit and (count % unit == 0 or count >= 100 * unit or unit <= 2**20):
                return f"{-(-count // unit)}{suffix}"
    return str(count)


def resource_name(resource: str) -> str:
    return {"cpu": "CPU", "pods": "pod slot"}.get(resource, resource)
