"""Ops that fold or run along some dimensions."""
