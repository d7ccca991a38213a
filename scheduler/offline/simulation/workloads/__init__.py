"""What each kind of controller makes of its workload: which pods, and in which order."""
