"""Joins the flags and the config file. Where both speak, a flag wins."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import msgspec

from scheduler.config import schema
from scheduler.config.label_selector import parse_selector
from scheduler.config.loading import load_plugins
from scheduler.config.profiles import Catalogue, plugin_specs
from scheduler.config.strict import ConfigError, convert
from scheduler.core.settings import Settings
from scheduler.errors import UserError
from scheduler.framework.operator import Operator
from scheduler.framework.plugin import Plugin
from scheduler.framework.profile import PluginSpec, ProfileSpec
from scheduler.model import Pod
from scheduler.model.quantity import duration
from scheduler.plugins.node_affinity import NodePool, NodePoolArgs
from scheduler.plugins.resources import NodeResourcesFit
from scheduler.plugins.rules import RuleArgs
from scheduler.registry import settings_for
from scheduler.text.encoding import decode_text
from scheduler.text.yaml_reading import yaml_documents

DEFAULT_NAME = "berth"
_MAX_BYTES = 2**20

_EVERY_NODE = "every node is always scored"
_MEANINGLESS = {
    "parallelism": "a decision covers all nodes in one step",
    "percentageOfNodesToScore": _EVERY_NODE,
    "enableProfiling": "there is no profiling endpoint",
    "enableContentionProfiling": "there is no profiling endpoint",
    "delayCacheUntilActive": "a standby always keeps warm caches",
    "contentType": "Berth speaks JSON",
    "acceptContentTypes": "Berth speaks JSON",
    "qps": "Berth bounds its requests in flight, and slows down on a 429",
    "burst": "Berth bounds its requests in flight, and slows down on a 429",
}


class Options(NamedTuple):
    config: str | None = None
    scheduler_names: Sequence[str] = ()
    plugins: Sequence[str] = ()
    disabled_rules: Sequence[str] = ()
    node_selector: str | None = None
    enabled_rules: Sequence[str] = ()
    rule_args: RuleArgs | None = None


@dataclass(frozen=True)
class Setup:
    settings: Settings
    file: schema.Configuration  # for what only the daemon reads; the defaults if there was none
    notes: list[str]  # one for each setting that is accepted and means nothing here
    operators: Sequence[type[Operator]] = ()  # for the commands that only read


def set_up(options: Options) -> Setup:
    notes: list[str] = []
    loaded = load_plugins(options.plugins)
    catalogue = Catalogue([each for each in loaded if issubclass(each, Plugin)], notes)
    try:
        file = _read(options.config)
        _validate(file)
        _note_meaningless(file, catalogue)
        profiles = _profiles(file, options, catalogue)
    except ConfigError as error:
        raise UserError(f"{options.config or '--config'}: {error}") from None
    advisors = [e for e in file.extenders if e.filter_verb or e.prioritize_verb]
    settings = replace(
        settings_for(
            *profiles,
            disabled_rules=options.disabled_rules,
            enabled_rules=options.enabled_rules,
            args=options.rule_args,
        ),
        initial_backoff=file.pod_initial_backoff_seconds,
        longest_backoff=file.pod_max_backoff_seconds,
        uses_extenders=_any_cares(advisors) if advisors else None,
    )
    return Setup(settings, file, notes, [each for each in loaded if issubclass(each, Operator)])


def _any_cares(extenders: list[schema.Extender]) -> Callable[[Pod], bool]:
    return lambda pod: any(extender.cares_for(pod.requests) for extender in extenders)


def _read(path: str | None) -> schema.Configuration:
    if path is None:
        return schema.Configuration("kubescheduler.config.k8s.io/v1", "KubeSchedulerConfiguration")
    try:
        with Path(path).open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    if len(data) > _MAX_BYTES:
        raise ConfigError("", "larger than the limit of 1 MiB")
    documents = [document.value for document in yaml_documents(decode_text(data), path)]
    if len(documents) != 1:
        raise ConfigError("", f"one document was expected, and there are {len(documents)}")
    return convert(documents[0], schema.Configuration)


def _validate(file: schema.Configuration) -> None:
    if file.pod_max_backoff_seconds < file.pod_initial_backoff_seconds:
        raise ConfigError("podMaxBackoffSeconds", "must not be below podInitialBackoffSeconds")
    election = file.leader_election
    durations = {
        "leaderElection.leaseDuration": election.lease_duration,
        "leaderElection.renewDeadline": election.renew_deadline,
        "leaderElection.retryPeriod": election.retry_period,
    }
    for index, extender in enumerate(file.extenders):
        durations[f"extenders[{index}].httpTimeout"] = extender.http_timeout
        if extender.prioritize_verb and not extender.weight:
            raise ConfigError(f"extenders[{index}].weight", "a prioritizeVerb needs a weight")
    for path, text in durations.items():
        try:
            duration(text)
        except ValueError as error:
            raise ConfigError(path, str(error)) from None
    if sum(bool(extender.bind_verb) for extender in file.extenders) > 1:
        raise ConfigError("extenders", "only one may have a bindVerb")


def _note_meaningless(file: schema.Configuration, catalogue: Catalogue) -> None:
    sections: dict[str, schema.Section] = {"": file, "clientConnection.": file.client_connection}
    sections |= {f"profiles[{index}].": profile for index, profile in enumerate(file.profiles)}
    for prefix, section in sections.items():
        for field in msgspec.structs.fields(section):
            if field.encode_name in _MEANINGLESS and getattr(section, field.name) is not None:
                catalogue.ignore(prefix + field.encode_name, _MEANINGLESS[field.encode_name])
    for index, extender in enumerate(file.extenders):
        if extender.preempt_verb:
            why = "victims are sought only on nodes that the extender's filter accepts"
            catalogue.ignore(f"extenders[{index}].preemptVerb", why)


def _profiles(
    file: schema.Configuration, options: Options, catalogue: Catalogue
) -> tuple[ProfileSpec, ...]:
    given = file.profiles or [schema.Profile()]
    if len(given) > 1 and options.scheduler_names:
        raise ConfigError("profiles", "there are several, so leave --scheduler-name out")
    pool = _node_pool(options.node_selector)
    profiles: dict[str, ProfileSpec] = {}
    for index, profile in enumerate(given):
        path = f"profiles[{index}]"
        if len(given) > 1 and profile.scheduler_name in ("", *profiles):
            raise ConfigError(f"{path}.schedulerName", "each profile needs a name of its own")
        specs = [_with_extender_resources(s, file) for s in plugin_specs(profile, path, catalogue)]
        for name in options.scheduler_names or [profile.scheduler_name or DEFAULT_NAME]:
            profiles[name] = ProfileSpec(name, (*pool, *specs))
    return tuple(profiles.values())


def _node_pool(selector: str | None) -> list[PluginSpec]:
    try:
        return [PluginSpec(NodePool, NodePoolArgs(parse_selector(selector)))] if selector else []
    except ValueError as error:
        raise UserError(f"--node-selector: {error}") from None


def _with_extender_resources(spec: PluginSpec, file: schema.Configuration) -> PluginSpec:
    """No node reports the resources that an extender keeps count of."""
    managed = (resource for extender in file.extenders for resource in extender.managed_resources)
    ignored = {resource.name for resource in managed if resource.ignored_by_scheduler}
    if spec.plugin is not NodeResourcesFit or not ignored:
        return spec
    args = msgspec.structs.replace(
        spec.args, ignored_resources=spec.args.ignored_resources | ignored
    )
    return replace(spec, args=args)
