"""Passes over statements. Each keeps what the program does to the memory outside it."""
