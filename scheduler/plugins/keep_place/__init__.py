"""keep-place: while a pod with a disk is being replaced, nobody else takes its place."""
