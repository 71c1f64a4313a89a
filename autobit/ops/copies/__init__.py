"""Ops that move values and compute nothing."""
