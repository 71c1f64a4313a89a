"""Ops that show the same memory in another way."""
