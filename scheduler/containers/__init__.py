"""Arrays, bounded caches and counters, and the indexes of labels and selectors built on them."""
