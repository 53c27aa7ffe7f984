"""The steps of `analyze`. Each adds to a summary."""
