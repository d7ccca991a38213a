"""How hard the state machines search."""

import os

from hypothesis import HealthCheck, Phase, settings, strategies as st

FATES = st.sampled_from(["done", "done", "done", "refused", "busy", "lost reply", "lost request"])


def search(examples):
    """BERTH_EXAMPLES=2000 searches for longer, with a new seed each time."""
    asked = os.environ.get("BERTH_EXAMPLES")
    return settings(
        max_examples=int(asked or examples),
        stateful_step_count=50,
        derandomize=not asked,
        phases=[Phase.generate],  # shrinking a run this long takes minutes
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
