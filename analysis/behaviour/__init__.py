"""What participants chose, and observers that choose from features."""
