"""The tables of study.toml that belong to one analysis."""
