"""Ops that show the same memory in another way."""

from autobit.core.moved import names_of_the_file

__getattr__ = names_of_the_file(__name__)
