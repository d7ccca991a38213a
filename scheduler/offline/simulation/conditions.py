"""What a pending pod's own scheduler has said of it, beside what Berth finds."""

import re

from scheduler import Pod, Verdict

_OPENING = re.compile(r"0/\d+ nodes are available: ")
_ENDING = re.compile(r"\.( preemption: | no new claims to deallocate| Held back by |$)")
_COUNT = re.compile(r"(?:^|, )\d+ ")
# Versions of kube-scheduler differ in these words.
_SPELLINGS = {
    re.compile(r"had (untolerated )?taint.*"): "had untolerated taint",
    re.compile(
        r"had volume node affinity conflict"
    ): "didn't match PersistentVolume's node affinity",
    re.compile(
        r"didn't satisfy plugin\(s\) \[NodeAffinity\]"
    ): "didn't match Pod's node affinity/selector",
}


def said_of(pod: Pod) -> str:
    """Why its scheduler has found it unschedulable; empty if none has."""
    condition = pod.unscheduled
    return condition.message if condition and condition.reason == "Unschedulable" else ""


def about_filters(message: str) -> str:
    """Without what a scheduler adds about preemption and the like."""
    return _ENDING.split(message)[0]


def unexplained(message: str, verdict: Verdict) -> list[str]:
    """The reasons in a scheduler's message that a thorough verdict lacks."""
    found = [refusal.reason for _, refusal in verdict.refusals if refusal.rows.any()]
    found += [verdict.rejection[1].reason] if verdict.rejection else []
    listed = about_filters(_OPENING.sub("", message))
    known = set(map(_normal, found))
    return [reason for reason in _COUNT.split(listed) if reason and _normal(reason) not in known]


def _normal(reason: str) -> str:
    for pattern, usual in _SPELLINGS.items():
        reason = pattern.sub(usual, reason)
    return reason.rstrip(".")
