"""Ops that read and write where an index says."""
