"""Which plugins a profile runs, at which extension points, with what weights and arguments."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from scheduler.config import schema
from scheduler.config.loading import installed_plugins, load_installed
from scheduler.config.strict import ConfigError, convert
from scheduler.errors import UserError
from scheduler.framework.plugin import Plugin
from scheduler.framework.profile import POINTS, PluginSpec
from scheduler.plugins.devices.plugin import DynamicResources, NoDynamicResources
from scheduler.plugins.gates import SupportedConstraints
from scheduler.registry import DEFAULT_PLUGINS
from scheduler.state.index import overrides
from scheduler.text.spelling import did_you_mean

_ALWAYS = "Berth always does this itself"
# Plugins that people's configs name, and why they mean nothing here.
_WITHOUT_COUNTERPART = {
    "PrioritySort": _ALWAYS,
    "NodeName": _ALWAYS,
    "DefaultBinder": _ALWAYS,
    **dict.fromkeys(("Coscheduling", "GangScheduling"), "PodGroups are built in"),
    **dict.fromkeys(
        ("PodGroupPodsCount", "TopologyPlacementGenerator"),
        "the pods of a PodGroup with a topology constraint stay pending",
    ),
    "DeferredPodScheduling": "Berth does not preempt for a resize",
    "SelectorSpread": "PodTopologySpread does its work",
    **dict.fromkeys(
        ("AzureDiskLimits", "CinderLimits", "EBSLimits", "GCEPDLimits"),
        "NodeVolumeLimits does its work",
    ),
}
_GROUP_POINTS = ("placementGenerate", "placementScore", "podGroupPostFilter")
_MEANINGLESS_ARGUMENTS = {
    "DynamicResources": {"filterTimeout": "Berth bounds the search by its steps"},
}


class Catalogue:
    """The plugins that a config may name. Notes gather the settings that are passed over."""

    def __init__(self, loaded: Sequence[type[Plugin]], notes: list[str]) -> None:
        self.loaded = loaded
        self._notes = notes
        self._by_name = {plugin.__name__: plugin for plugin in DEFAULT_PLUGINS}
        for plugin in loaded:
            if self._by_name.setdefault(plugin.__name__, plugin) is not plugin:
                raise UserError(f"two plugins are called {plugin.__name__}; rename one")

    def find(self, name: str, path: str) -> type[Plugin] | None:
        if name in _WITHOUT_COUNTERPART:
            self.ignore(f"the plugin {name}", _WITHOUT_COUNTERPART[name])
            return None
        if name not in self._by_name:
            installed = installed_plugins()
            if name not in installed:
                advice = did_you_mean(name, [*self._by_name, *_WITHOUT_COUNTERPART, *installed])
                advice = advice or "; a plugin of your own is loaded with --plugin"
                raise ConfigError(f"{path}.name", f"unknown plugin {name}{advice}")
            self._by_name[name] = load_installed(installed[name])
        return self._by_name[name]

    def ignore(self, what: str, why: str) -> None:
        if (note := f"Ignoring {what}: {why}") not in self._notes:
            self._notes.append(note)


def plugin_specs(profile: schema.Profile, path: str, catalogue: Catalogue) -> list[PluginSpec]:
    sets = {
        field.encode_name: getattr(profile.plugins, field.name)
        for field in msgspec.structs.fields(schema.Plugins)
    }
    for point in _GROUP_POINTS:
        if sets.pop(point) != schema.PluginSet():
            catalogue.ignore(f"the point {point}", "a group's pods go through the usual points")
    enabled_somewhere = {entry.name for chosen in sets.values() for entry in chosen.enabled}
    unmentioned = (p for p in catalogue.loaded if p.__name__ not in enabled_somewhere)
    points = {plugin: set(POINTS) for plugin in (*DEFAULT_PLUGINS, *unmentioned)}
    weights: dict[type[Plugin], int] = {}
    for point, chosen in sets.items():  # multiPoint is first, so each other point overrides it
        here = f"{path}.plugins.{point}"
        affected = set(POINTS) if point == "multiPoint" else {point}
        # At queueSort "*" is how a config replaces PrioritySort, and it means no built-in rule.
        everything = [p for p in points if point != "queueSort" or p not in DEFAULT_PLUGINS]
        for plugin in _disabled(chosen.disabled, f"{here}.disabled", everything, catalogue):
            if plugin in points:
                points[plugin] -= affected
        for index, entry in enumerate(chosen.enabled):
            if enabled := catalogue.find(entry.name, f"{here}.enabled[{index}]"):
                _require_hook(enabled, point, f"{here}.enabled[{index}]")
                points.setdefault(enabled, set()).update(affected)
                if point in ("multiPoint", "score"):
                    # Upstream resets a default weight to 1 when its plugin is listed without one.
                    unstated = 1 if enabled in DEFAULT_PLUGINS else enabled.weight
                    weights[enabled] = entry.weight or unstated
    points[SupportedConstraints] = set(POINTS)
    if not points[DynamicResources] >= {"preFilter", "filter", "reserve", "preBind"}:
        points[DynamicResources], points[NoDynamicResources] = set(), set(POINTS)

    given = _given_arguments(profile.plugin_config, f"{path}.pluginConfig", catalogue)
    for plugin in given.keys() - points.keys():
        catalogue.ignore(f"the arguments of {plugin.__name__}", "it is not enabled")
    return [
        PluginSpec(
            plugin,
            given[plugin] if plugin in given else _default_arguments(plugin, path),
            weights.get(plugin),
            off_at=frozenset(POINTS) - on_at,
        )
        for plugin, on_at in points.items()
        if on_at
    ]


def _disabled(
    entries: list[schema.PluginName],
    path: str,
    everything: list[type[Plugin]],
    catalogue: Catalogue,
) -> Iterator[type[Plugin]]:
    for index, entry in enumerate(entries):
        if entry.name == "*":
            yield from everything
        elif (plugin := catalogue.find(entry.name, f"{path}[{index}]")) is SupportedConstraints:
            raise ConfigError(f"{path}[{index}]", f"{entry.name} cannot be switched off")
        elif plugin:
            yield plugin


def _require_hook(plugin: type[Plugin], point: str, path: str) -> None:
    """Built-in plugins need fewer points than upstream's, so for them any point will do."""
    if plugin in DEFAULT_PLUGINS or point in ("multiPoint", "preScore"):
        return
    if point not in POINTS:
        raise ConfigError(path, f"Berth has no {point} point")
    if not overrides(plugin, *POINTS[point]):
        raise ConfigError(path, f"{plugin.__name__} has no {POINTS[point][0]} method")


def _given_arguments(
    entries: list[schema.PluginConfig], path: str, catalogue: Catalogue
) -> dict[type[Plugin], Any]:
    given: dict[type[Plugin], Any] = {}
    for index, entry in enumerate(entries):
        if (plugin := catalogue.find(entry.name, f"{path}[{index}]")) is None:
            continue
        if plugin in given:
            raise ConfigError(f"{path}[{index}]", f"{entry.name} is configured twice")
        args = {
            key: value for key, value in entry.args.items() if key not in ("apiVersion", "kind")
        }
        for key, why in _MEANINGLESS_ARGUMENTS.get(entry.name, {}).items():
            if args.pop(key, None) is not None:
                catalogue.ignore(f"{key} of {entry.name}", why)
        given[plugin] = convert(args, plugin.Args, f"{path}[{index}].args")
    return given


def _default_arguments(plugin: type[Plugin], path: str) -> Any:
    try:
        return plugin.Args()
    except (TypeError, ValueError) as error:
        problem = f"{plugin.__name__} needs arguments: {error}"
        raise ConfigError(f"{path}.pluginConfig", problem) from None
