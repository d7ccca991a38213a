"""The one simulator: the engine, with models of the controllers, kubelets and outages around it."""
