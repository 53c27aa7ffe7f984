"""The geometry of responses to natural and synthesised images."""
