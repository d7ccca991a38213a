"""The engine, driven by manifests in memory."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from scheduler.config.strict import convert
from scheduler.core.instructions import RecordEvent
from scheduler.framework.plugin import Plugin
from scheduler.framework.profile import PluginSpec, ProfileSpec
from scheduler.memory.devices import ClaimController
from scheduler.memory.driver import Controller, Driver
from scheduler.memory.server import ApiServer, Manifest, Refused
from scheduler.memory.volumes import VolumeController
from scheduler.model import Kind, Pod
from scheduler.model.placeholder import Placeholder, is_placeholder
from scheduler.model.storage import Claim, Volume
from scheduler.plugins.devices.model.claims import ResourceClaimTemplate
from scheduler.registry import DEFAULT_PLUGINS, builtin_kinds, settings_for

PluginGiven = type[Plugin] | tuple[type[Plugin], Mapping[str, Any]]
_START = 1_900_000_000.0


class World:
    """Runs the built-in plugins and the given ones, each alone or paired with its arguments.

    Every call returns once all that follows from it has happened. Time passes only in `wait`.
    """

    def __init__(
        self,
        *plugins: PluginGiven,
        disabled_rules: Iterable[str] = (),
        enabled_rules: Iterable[str] = (),
        placeholders: bool = False,
    ) -> None:
        specs = {plugin: PluginSpec(plugin) for plugin in DEFAULT_PLUGINS}
        for given in plugins:
            plugin, args = given if isinstance(given, tuple) else (given, {})
            given_args = convert(args, plugin.Args, f"the arguments of {plugin.__name__}")
            specs[plugin] = PluginSpec(plugin, given_args)
        profile = ProfileSpec("berth", tuple(specs.values()))
        settings = settings_for(profile, disabled_rules=disabled_rules, enabled_rules=enabled_rules)
        namespace = "berth-placeholders" if placeholders else ""
        self._settings = replace(settings, placeholder_namespace=namespace)
        # A test may switch a rule off and still add the objects that it would have read.
        kinds = dict.fromkeys([*self._settings.kinds, *builtin_kinds().values()])
        self._server = ApiServer([ResourceClaimTemplate, *kinds], _START)
        self._volumes = VolumeController(self._server, automatic=False)
        self._claims = ClaimController(self._server)
        self._events: list[RecordEvent] = []
        self._start()

    def add(self, *manifests: Manifest) -> None:
        """Creates them all at one instant."""
        for item in manifests:
            self._create(item)
        self._driver.settle()

    def update(self, *manifests: Manifest) -> None:
        """Lays each over the object of its name, as a merge patch."""
        for item in manifests:
            self._server.update(item)
        self._driver.settle()

    def patch(self, kind: str | Kind, name: str, patch: Mapping[str, Any]) -> None:
        self._server.patch(kind, name, patch)
        self._driver.settle()

    def delete(self, kind: str | Kind, *names: str) -> None:
        for name in names:
            self._server.delete(kind, name)
        self._driver.settle()

    def provision(self, *claims: str) -> None:
        """Plays the provisioner for claims that have been given a node."""
        for name in claims:
            self._volumes.provision(self._server.key(Claim, name))
        self._driver.settle()

    def wait(self, seconds: float) -> None:
        server = self._server
        end = server.now + seconds
        while server.now < end:
            server.now = max(server.now, min(self._driver.engine.next_timer or end, end))
            self._driver.settle()

    def restart(self, *meanwhile: Manifest) -> None:
        """Starts the scheduler anew, after creating these while none ran."""
        self._driver.stop()
        for item in meanwhile:
            self._create(item)
        self._volumes.sync()
        self._start()

    def get(self, kind: str | Kind, name: str) -> Manifest | None:
        return self._server.find(kind, name)

    def node_of(self, pod: str) -> str | None:
        return self._pod(pod)["spec"].get("nodeName")  # type: ignore[no-any-return]

    def why_pending(self, pod: str) -> str:
        """The message of the pod's PodScheduled condition; empty if that is not false."""
        for condition in self._pod(pod).get("status", {}).get("conditions", ()):
            if (condition["type"], condition["status"]) == ("PodScheduled", "False"):
                return str(condition["message"])
        return ""

    def events(self, name: str) -> list[str]:
        """`Reason: note` for each event about an object of this name, oldest first."""
        about = (e for e in self._events if name in (e.regarding.name, e.regarding.key))
        return [f"{event.reason}: {event.note}" for event in about]

    def placeholders(self) -> dict[str, str]:
        """The node of each pod that has a placeholder, by `namespace/name`."""
        found = map(Placeholder.read, filter(is_placeholder, self._server.all(Pod)))
        return {each.pod_key: each.node_name for each in found}

    def _pod(self, name: str) -> Manifest:
        pod = self.get("Pod", name)
        if pod is None:
            raise KeyError(f"there is no pod {name}")
        return pod

    def _create(self, item: Manifest) -> None:
        is_volume = item["kind"] == Volume.kind
        try:
            self._server.create({"status": {"phase": "Available"}, **item} if is_volume else item)
        except Refused as error:
            raise ValueError(str(error)) from None

    def _start(self) -> None:
        controllers: list[Controller] = [self._volumes, self._claims]
        self._driver = Driver(self._server, self._settings, controllers, takes_over=True)
        self._driver.on_event = self._events.append
        self._driver.settle()
