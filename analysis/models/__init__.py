"""The GLM's estimators, as functions on arrays."""
