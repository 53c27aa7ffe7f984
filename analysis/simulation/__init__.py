"""The made-up brain behind `striate simulate`. It shares no model code with the estimators."""
