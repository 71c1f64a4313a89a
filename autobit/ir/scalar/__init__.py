"""Formulas as graphs of real scalar operations."""
