"""Locks on a range of a file's bytes.

A POSIX lock belongs to its process, which loses it on closing *any* descriptor of the file: it is
enough that a tool reads or copies the folder. Linux also has locks that belong to one descriptor.
"""

import fcntl
import os
import struct
import sys

BELONG_TO_DESCRIPTOR = sys.platform == "linux"

SHARED, EXCLUSIVE, UNLOCKED = fcntl.F_RDLCK, fcntl.F_WRLCK, fcntl.F_UNLCK


def set_lock(descriptor: int, kind: int, start: int, length: int = 1) -> None:
    """Never waits: raises `BlockingIOError` or `PermissionError` if another has the range."""
    if sys.platform == "linux":
        request = struct.pack("hhqqi4x", kind, os.SEEK_SET, start, length, 0)
        fcntl.fcntl(descriptor, fcntl.F_OFD_SETLK, request)
    else:
        command = {SHARED: fcntl.LOCK_SH, EXCLUSIVE: fcntl.LOCK_EX, UNLOCKED: fcntl.LOCK_UN}[kind]
        fcntl.lockf(descriptor, command | fcntl.LOCK_NB, length, start)
