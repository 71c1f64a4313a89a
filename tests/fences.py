"""Pages that end the process when they are touched."""

import ctypes
import mmap
import sys


def forbid_page(start):
    place, size = ctypes.c_void_p(start), ctypes.c_size_t(mmap.PAGESIZE)
    if sys.platform == "win32":
        no_access, before = 1, ctypes.c_uint32()
        assert ctypes.windll.kernel32.VirtualProtect(place, size, no_access, ctypes.byref(before))
    else:
        assert ctypes.CDLL(None).mprotect(place, size, 0) == 0
