"""What Helm prints besides the objects that it would install."""

import re

import msgspec

from scheduler.text.yaml_reading import Note

_HOOK = "helm.sh/hook"
_OTHER_OCCASIONS = re.compile(r"test(-success|-failure)?|(pre|post)-(delete|rollback)")
_REPORT = re.compile(r"^NAME: .*\nLAST DEPLOYED: .*\nNAMESPACE: (.*)\n", re.MULTILINE)
_REPORT_STARTS_WITHIN = 10_000
_PROSE = re.compile(r"\A.*?^(?:HOOKS|MANIFEST):$|^MANIFEST:$|^NOTES:$.*", re.MULTILINE | re.DOTALL)


class _Metadata(msgspec.Struct):
    annotations: dict[str, object]


class _Object(msgspec.Struct):
    metadata: _Metadata


def hooks_that_do_not_install(raw: bytes) -> str:
    """An object's hooks, if none of them runs in an install or an upgrade; otherwise empty."""
    if _HOOK.encode() not in raw:
        return ""
    try:
        given = msgspec.json.decode(raw, type=_Object).metadata.annotations.get(_HOOK)
    except msgspec.ValidationError:
        return ""
    hooks = [hook.strip().lower() for hook in str(given).split(",")]
    return ", ".join(hooks) if all(map(_OTHER_OCCASIONS.fullmatch, hooks)) else ""


def manifests_in(text: str, source: str, note: Note) -> str:
    """Blanks the prose of `helm install --dry-run`, keeping each line's number."""
    report = _REPORT.search(text, 0, _REPORT_STARTS_WITHIN)
    if not report:
        return text
    note(
        f"{source} is the report of a Helm release in the namespace {report[1]}: "
        f"objects that name no namespace go there only with -n {report[1]}"
    )
    return _PROSE.sub(lambda prose: "\n" * prose[0].count("\n"), text)
