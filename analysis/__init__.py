"""From logs and images to betas, decoding and reports; and the BOLD simulator."""
