"""Suspends the reconciler's threads in a process group, until this program ends. For Linux."""

import ctypes
import os
import signal
import sys
from pathlib import Path

PTRACE_SEIZE, PTRACE_INTERRUPT = 0x4206, 0x4207

libc = ctypes.CDLL(None, use_errno=True)
suspended = 0
for name in Path("/proc").glob("[0-9]*/task/*/comm"):
    thread = int(name.parent.name)
    try:
        if os.getpgid(thread) != int(sys.argv[1]) or name.read_text() != "reconciler\n":
            continue
    except OSError:  # It has ended.
        continue
    for request in (PTRACE_SEIZE, PTRACE_INTERRUPT):
        assert libc.ptrace(request, thread, None, None) == 0, os.strerror(ctypes.get_errno())
    suspended += 1
assert suspended
print("suspended", flush=True)
signal.pause()
