"""Making and measuring images."""
