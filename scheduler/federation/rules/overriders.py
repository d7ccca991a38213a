"""The changes that one rule of an override policy makes to an object."""

from typing import Any, Literal

from scheduler.federation.rules.images import Component, Operator, override_image
from scheduler.federation.rules.objects import (
    Failure,
    Manifest,
    check_object,
    dig,
    mappings_in,
    parse,
)
from scheduler.federation.rules.patches import Operation, patch, patch_json, patch_yaml, string_at
from scheduler.model.wire import Wire

_KINDS_WITH_A_POD_TEMPLATE = ("Deployment", "ReplicaSet", "DaemonSet", "StatefulSet", "Job")


class _Predicate(Wire):
    path: str


class _Image(Wire):
    component: Component
    operator: Operator
    value: str = ""
    predicate: _Predicate | None = None

    def apply(self, manifest: Manifest) -> None:
        if self.predicate:
            path = self.predicate.path
            text = string_at(manifest, path)
            try:
                image = self._changed(text)
            except Failure:  # which quotes the string, and this one may be a Secret's
                raise Failure(f"the string at {path} is not a valid image reference") from None
            patch(manifest, [Operation("replace", path, image)])
        else:
            for container in _containers(manifest):
                container["image"] = self._changed(container.get("image"))

    def _changed(self, image: object) -> str:
        return override_image(image, self.component, self.operator, self.value)


class _Words(Wire):
    container_name: str
    operator: Literal["add", "remove"]
    value: tuple[str, ...] = ()

    def apply(self, manifest: Manifest, field: str) -> None:
        for container in _containers(manifest):
            if container.get("name") == self.container_name:
                words = parse(container.get(field) or [], list[str], f"the container's {field}")
                if self.operator == "add":
                    container[field] = [*words, *self.value]
                else:
                    container[field] = [word for word in words if word not in self.value]


class _Entries(Wire):
    operator: Operator
    value: dict[str, str]

    def apply(self, manifest: Manifest, field: str) -> None:
        entries = manifest["metadata"].get(field) or {}
        for key, value in self.value.items():
            if self.operator == "remove":
                entries.pop(key, None)
            elif self.operator == "add" or key in entries:
                entries[key] = value
        if entries:
            manifest["metadata"][field] = entries


class _InnerPatch(Wire):
    operator: Operator
    sub_path: str
    value: Any = None


class _Field(Wire):
    field_path: str
    json: tuple[_InnerPatch, ...] = ()
    yaml: tuple[_InnerPatch, ...] = ()

    def apply(self, manifest: Manifest) -> None:
        text = string_at(manifest, self.field_path)
        steps = [Operation(it.operator, it.sub_path, it.value) for it in self.yaml or self.json]
        if not steps:
            return
        try:
            text = patch_yaml(text, steps) if self.yaml else patch_json(text, steps)
        except Failure as failure:
            raise Failure(f"in {self.field_path}, {failure}") from None
        patch(manifest, [Operation("replace", self.field_path, text)])


class _Patch(Wire):
    operator: Operator
    path: str
    value: Any = None


class _Overriders(Wire, forbid_unknown_fields=True):
    image_overrider: tuple[_Image, ...] = ()
    command_overrider: tuple[_Words, ...] = ()
    args_overrider: tuple[_Words, ...] = ()
    labels_overrider: tuple[_Entries, ...] = ()
    annotations_overrider: tuple[_Entries, ...] = ()
    field_overrider: tuple[_Field, ...] = ()
    plaintext: tuple[_Patch, ...] = ()


def apply_overriders(manifest: Manifest, overriders: object) -> Manifest:
    """Change the object in place, and return it: a patch may replace the root."""
    rule = parse(overriders, _Overriders, "`overriders`")
    for image in rule.image_overrider:
        image.apply(manifest)
    for field, changes in (("command", rule.command_overrider), ("args", rule.args_overrider)):
        for words in changes:
            words.apply(manifest, field)
    for entries in rule.labels_overrider:
        entries.apply(manifest, "labels")
    for entries in rule.annotations_overrider:
        entries.apply(manifest, "annotations")
    for inner in rule.field_overrider:
        inner.apply(manifest)
    manifest = patch(manifest, (Operation(it.operator, it.path, it.value) for it in rule.plaintext))
    check_object(manifest, "the overridden object")
    return manifest


def _containers(manifest: Manifest) -> list[Manifest]:
    if manifest["kind"] == "Pod":
        return mappings_in(dig(manifest, "spec", "containers"))
    if manifest["kind"] in _KINDS_WITH_A_POD_TEMPLATE:
        return mappings_in(dig(manifest, "spec", "template", "spec", "containers"))
    return []
