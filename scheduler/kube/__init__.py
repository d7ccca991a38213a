"""Talking to an API server: credentials, requests, retries, list and watch."""

from scheduler.kube.deferral import defer_generated_classes

defer_generated_classes()
