"""Ops that fold or run along some dimensions."""

from autobit.core.moved import names_of_the_file

__getattr__ = names_of_the_file(__name__)
