"""Running an experiment: the frame loop, its devices, the journal and what is derived from it."""
