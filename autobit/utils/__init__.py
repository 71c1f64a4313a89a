"""Loading data, sharing it with other libraries, and trading computation for memory."""

from autobit.utils import checkpoint as checkpoint, data as data, dlpack as dlpack, hooks as hooks

__capture__ = "attributes"  # see Note [What a package reads]
