"""Showing kube-scheduler the room that Berth holds."""
