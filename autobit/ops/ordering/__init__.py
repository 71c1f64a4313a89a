"""Ops that sort, search and count."""
