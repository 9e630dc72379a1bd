"""Stepping down from root, so that a fault in the guard or in a kill cannot harm the machine."""

import contextlib
import ctypes
import os
import struct
import sys

NOBODY = 65534
READ_ANYTHING = 2  # CAP_DAC_READ_SEARCH: the interpreter may lie in root's private home folder
_SET_SECURE_BITS, _KEEP_CAPABILITIES = 28, 4
_AMBIENT, _RAISE = 47, 2
_SETS = "6I"  # effective, permitted and inheritable: the low words, then the high ones


def is_root() -> bool:
    return sys.platform == "linux" and os.geteuid() == 0


def can_read_anything() -> bool:
    return bool(_capabilities()[1] >> READ_ANYTHING & 1)


@contextlib.contextmanager
def as_nobody():
    """This process can return to root at the end. The programs that it starts cannot."""
    before, group = _capabilities(), os.getgid()
    kept = can_read_anything() << READ_ANYTHING
    if kept:  # without this, `access` would ignore the capability
        _prctl(_SET_SECURE_BITS, _KEEP_CAPABILITIES)
    if os.getgroups():  # root does not need them back
        os.setgroups([])
    os.setresgid(NOBODY, NOBODY, group)
    os.setresuid(NOBODY, NOBODY, 0)
    _set_capabilities(kept, before[1], kept, 0, before[4], 0)
    if kept:
        _prctl(_AMBIENT, _RAISE, READ_ANYTHING)
    try:
        yield
    finally:
        # Every thread must follow, or the C library aborts. With the saved ids, that takes no capability.
        os.setresuid(0, 0, NOBODY)
        os.setresgid(group, group, NOBODY)
        _set_capabilities(*before)
        if kept:
            _prctl(_SET_SECURE_BITS, 0)


def _capabilities():
    sets = ctypes.create_string_buffer(struct.calcsize(_SETS))
    _call("capget", _header(), sets)
    return struct.unpack(_SETS, sets)


def _set_capabilities(*sets):
    _call("capset", _header(), struct.pack(_SETS, *sets))


def _header():
    return ctypes.create_string_buffer(struct.pack("Ii", 0x20080522, 0))


def _prctl(*args):
    _call("prctl", *map(ctypes.c_ulong, (*args, 0, 0, 0)[:5]))


def _call(name, *args):
    if getattr(ctypes.CDLL(None, use_errno=True), name)(*args):
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")
