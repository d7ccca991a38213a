"""`berth drain`: the one command besides the daemons that changes a cluster.

It asks `offline` for each wave, and trusts no plan for longer than that. `run` holds the loop,
`wave` the steps for one wave, and `marks` what outlives the process.
"""
