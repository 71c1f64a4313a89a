"""Vector `exp`, `log` and their relatives."""
