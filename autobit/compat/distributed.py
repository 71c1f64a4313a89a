"""Training across processes, which autobit does not have."""

from autobit.compat.refusals import refusing

_ONE_PROCESS = "autobit trains in one process; call this only if distributed.is_initialized()"


def is_available() -> bool:
    """Always false."""
    return False


def is_initialized() -> bool:
    """Always false."""
    return False


all_gather = refusing("distributed.all_gather", _ONE_PROCESS)
all_reduce = refusing("distributed.all_reduce", _ONE_PROCESS)
barrier = refusing("distributed.barrier", _ONE_PROCESS)
broadcast = refusing("distributed.broadcast", _ONE_PROCESS)
destroy_process_group = refusing("distributed.destroy_process_group", _ONE_PROCESS)
get_rank = refusing("distributed.get_rank", _ONE_PROCESS)
get_world_size = refusing("distributed.get_world_size", _ONE_PROCESS)
init_process_group = refusing(
    "distributed.init_process_group", "autobit trains in one process; run without a launcher"
)
