"""Why a pod is stuck, and what would help."""
