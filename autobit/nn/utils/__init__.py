"""Helpers for training loops."""

from autobit.nn.utils.clip_grad import *
