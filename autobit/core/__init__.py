"""Dtypes, memory, the bits and the per-thread modes: what every other layer stands on."""
