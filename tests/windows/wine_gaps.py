"""Loaded at the start of the Windows Python. Wine 8 aborts in CopyFile2, which `shutil.copy2` calls.

Its stand-in is native too, so the guard still has to keep `shutil` away from it.
"""

import _winapi


def copy_file(source, target, flags):
    import ctypes

    if not ctypes.WinDLL("kernel32", use_last_error=True).CopyFileW(source, target, False):
        raise OSError(None, ctypes.FormatError(code := ctypes.get_last_error()), source, code)


_winapi.CopyFile2 = copy_file
