"""The one error for a file that cannot be loaded."""

import pickle


class CheckpointError(pickle.UnpicklingError, RuntimeError):
    """A file is damaged, is no checkpoint, or asks for something that is not allowed.

    PyTorch raises one base or the other for these, so a handler written for it catches this.
    """
