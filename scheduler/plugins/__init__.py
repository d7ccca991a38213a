"""The built-in rules. They import from `scheduler` and from each other, and from nowhere else."""
