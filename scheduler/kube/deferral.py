"""Keeps kubernetes-asyncio's generated classes unloaded until somebody asks for one.

Importing any part of the library loads all of its some 900 models and APIs. That is a third of
Berth's start-up and a fifth of its memory, and Berth decodes objects by itself.

This relies on the library's layout, so pyproject.toml bounds its version.
"""

import sys
from functools import cache
from importlib import import_module
from importlib.util import find_spec, module_from_spec
from pkgutil import iter_modules
from typing import Any

_LIBRARY = "kubernetes_asyncio"
_CLIENT = f"{_LIBRARY}.client"
# What the library's own config loaders, and kopf, import from its `client` package.
_NEEDED = {
    "Configuration": "configuration",
    "ApiClient": "api_client",
    "V1ObjectMeta": "models.v1_object_meta",
    "V1OwnerReference": "models.v1_owner_reference",
}


def defer_generated_classes() -> None:
    """Has no effect once anything has imported the library."""
    if not _defer_packages():
        return
    import_module(f"{_CLIENT}.rest")
    for name, home in _NEEDED.items():
        setattr(sys.modules[_CLIENT], name, getattr(import_module(f"{_CLIENT}.{home}"), name))


@cache
def generated_model(name: str) -> Any:
    """One class, such as V1Pod, without the others. None if the library has no such class."""
    module = _model_modules().get(name.lower())
    return module and getattr(import_module(f"{_CLIENT}.models.{module}"), name, None)


@cache
def _model_modules() -> dict[str, str]:
    _defer_packages()
    found = iter_modules(import_module(f"{_CLIENT}.models").__path__)
    return {each.name.replace("_", ""): each.name for each in found}


def _defer_packages() -> bool:
    if _LIBRARY in sys.modules:
        return False
    for package in (_LIBRARY, _CLIENT, f"{_CLIENT}.models"):
        _defer(package)
    return True


def _defer(name: str) -> None:
    """The package's `__init__` runs when it is first asked for a name that it lacks."""
    spec = find_spec(name)
    if spec is None or spec.loader is None:
        raise ModuleNotFoundError(f"No module named {name!r}", name=name)
    loader, package = spec.loader, module_from_spec(spec)

    def load(attribute: str) -> object:
        del vars(package)["__getattr__"]
        loader.exec_module(package)
        return getattr(package, attribute)

    vars(package)["__getattr__"] = load
    sys.modules[name] = package
    if spec.name != _LIBRARY:
        parent, _, child = name.rpartition(".")
        setattr(sys.modules[parent], child, package)
