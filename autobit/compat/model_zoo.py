"""An older home of `hub.load_state_dict_from_url`."""

from autobit.compat.hub import load_state_dict_from_url as load_url, tqdm

__all__ = ["load_url", "tqdm"]
