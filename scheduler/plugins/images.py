"""Favours the nodes that already hold a pod's images."""

from collections import Counter

import numpy as np

from scheduler import Floats, Nodes, Plugin, Pod

_WORTH_NOTHING = 23 * 2**20
_WORTH_ALL_PER_CONTAINER = 1000 * 2**20


class ImageLocality(Plugin):
    reads_annotations = ()

    def answers_are_local(self, pod: Pod) -> bool:
        return True

    def score_nodes(self, pod: Pod, nodes: Nodes) -> Floats | None:
        images = pod.shape.images
        if not any(map(nodes.with_image, images)):
            return None
        return nodes.by_images(images, lambda: _time_saved(images, nodes))


def _time_saved(images: tuple[str, ...], nodes: Nodes) -> Floats | None:
    saved = np.zeros(nodes.size)
    for image, times in Counter(filter(nodes.with_image, images)).items():
        held = nodes.with_image(image)
        rows, sizes = np.fromiter(held, np.int64), np.fromiter(held.values(), float)
        # A rare image counts for less, or every replica would crowd the one node that has it.
        saved[rows] += times * np.floor(sizes * (len(rows) / nodes.count))
    most = _WORTH_ALL_PER_CONTAINER * len(images)
    saved = np.maximum(np.minimum(saved, most) - _WORTH_NOTHING, 0)
    scores: Floats = np.floor(100 * saved / (most - _WORTH_NOTHING))
    return scores if scores.any() else None
