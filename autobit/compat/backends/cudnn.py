"""The switches of cuDNN, which autobit does not call."""

from types import SimpleNamespace

enabled = True
benchmark = False
deterministic = False
allow_tf32 = True
conv = SimpleNamespace(fp32_precision="tf32")
rnn = SimpleNamespace(fp32_precision="tf32")
