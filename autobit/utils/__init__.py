"""Loading data, and trading computation for memory."""

from autobit.utils import checkpoint as checkpoint, data as data, hooks as hooks
