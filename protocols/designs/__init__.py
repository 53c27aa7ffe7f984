"""Each design's settings, and the builder that turns them into a schedule."""
