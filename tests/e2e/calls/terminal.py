"""Has a conversation with `terminal.py SALVER URL` on a terminal, and prints what it showed."""

import os
import pty
import signal
import sys

signal.alarm(60)
pid, terminal = pty.fork()
if pid == 0:
    os.execve(sys.argv[1], ["salver", "chat", sys.argv[2]], {"TERM": "dumb"})
shown = b""
for awaited, keys in [
    (b">>> ", b"one\n"),
    (b">>> ", b"stall\n"),
    (b"heard: ", b"\x03"),
    (b">>> ", b"two\n"),
    (b">>> ", b"/clear\n"),
    (b">>> ", b"three\n"),
    (b">>> ", b"\x04"),
]:
    start = len(shown)
    while awaited not in shown[start:]:
        shown += os.read(terminal, 4096)
    os.write(terminal, keys)
print(shown.decode().replace("\r", ""))
sys.exit(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
