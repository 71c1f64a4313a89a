"""What happens for an op that has no special handling."""
