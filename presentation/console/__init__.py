"""The operator's console. It starts each run as a process of its own, and follows that run's journal."""
