"""Networks compared with, and fitted to, neural recordings."""
