"""Ops that repeat a body, which is compiled once however often it runs."""
