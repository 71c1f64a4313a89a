"""Datasets that are built by chaining steps."""

from autobit.utils.data.datapipes import iter as iter, map as map
