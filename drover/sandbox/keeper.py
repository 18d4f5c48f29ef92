"""A program that runs the command in its arguments, and lets no process of it outlive it.

The command is killed when anything comes on standard input, or that closes because drover died.
On Linux this process adopts the orphans below it, so neither `setsid` nor a double fork escapes.
"""

import contextlib
import os
import signal
import subprocess
import sys
import threading

_PR_SET_CHILD_SUBREAPER = 36


def keep(command: list[str]) -> int:
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # If the host ignores it, no wait has a status.
    # Not `posix_spawn`, which cannot begin a session in some builds of Python, such as conda's.
    process = subprocess.Popen(
        command, stdin=subprocess.DEVNULL, close_fds=False, start_new_session=True
    )
    leader = process.pid
    threading.Thread(target=_kill_when_told, args=[leader], daemon=True).start()
    while (ended := os.wait())[0] != leader:
        pass
    _kill(-leader)
    _kill_orphans()
    code = process.returncode = os.waitstatus_to_exitcode(ended[1])
    return code if code >= 0 else 128 - code


def _kill_when_told(leader: int) -> None:
    os.read(0, 1)
    _kill(-leader)


def _kill_orphans() -> None:
    """Each one's death hands its own children over, so this goes on until there are none."""
    with contextlib.suppress(ChildProcessError):
        while True:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                for child in filter(_is_child, os.listdir("/proc")):
                    _kill(int(child))
                os.wait()


def _is_child(pid: str) -> bool:
    with contextlib.suppress(OSError, IndexError):
        if pid.isdigit():
            with open(f"/proc/{pid}/stat", "rb") as status:
                return int(status.read().rpartition(b")")[2].split()[1]) == os.getpid()
    return False


def _kill(pid: int) -> None:
    with contextlib.suppress(OSError):
        os.kill(pid, signal.SIGKILL)


if __name__ == "__main__":
    os._exit(keep(sys.argv[1:]))
