"""Eye movements."""
