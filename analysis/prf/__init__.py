"""Population receptive fields."""
