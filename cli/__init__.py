"""The `striate` command, and the workflows that cross packages."""
