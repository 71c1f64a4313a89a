"""Pictures of the tape, of the views of one storage, and of a compiled function's kernels."""

from autobit.viz.kernel_picture import kernels
from autobit.viz.picture import Picture
from autobit.viz.recording import Recording
from autobit.viz.tape_picture import tape
from autobit.viz.view_picture import views

__all__ = ["Picture", "Recording", "kernels", "tape", "views"]

__capture__ = "outside"  # see Note [What a package reads]
