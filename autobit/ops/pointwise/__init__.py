"""Ops that apply one formula to each element."""
