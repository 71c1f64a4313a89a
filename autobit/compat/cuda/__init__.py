"""The questions by which a script picks its device. `absent.py` answers them: there is none."""

from autobit.compat.cuda import amp as amp
