"""IEEE results without NumPy's warnings.

NumPy keeps its error state in a context variable. Running a kernel in a copy of a prepared context
costs a tenth of entering `np.errstate`, and the copy makes it safe across threads and nesting.
"""

import contextvars

import numpy as np

_context = contextvars.Context()
_context.run(np.seterr, all="ignore")

quiet = _context.copy
"""Use as `quiet().run(function, *args)`."""
