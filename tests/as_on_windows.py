"""Run a module as if on Windows: as_on_windows.py MODULE [ARGUMENTS].

Only this project's code is deceived, since the libraries that are installed here were built for this system.
"""

import builtins
import os
import runpy
import signal
import sys
import types
from pathlib import Path

ROOT = Path(__file__).parents[1]
OURS = (str(ROOT / "simstudy"), str(ROOT / "tests"))
UNIX_MODULES = {"fcntl", "grp", "pty", "pwd", "resource", "termios"}
UNIX_NAMES = {
    os: "fork geteuid getpgid getuid killpg mkfifo nice sched_getaffinity setsid uname",
    signal: "SIGALRM SIGCONT SIGHUP SIGKILL SIGPIPE SIGQUIT SIGSTOP SIGUSR1 alarm pthread_sigmask setitimer",
    sys: "",
}
real_import = builtins.__import__


class OnWindows(types.ModuleType):
    def __getattr__(self, name):
        real = sys.modules[self.__name__]
        if name in UNIX_NAMES[real].split():
            raise AttributeError(f"Windows has no {self.__name__}.{name}")
        return "win32" if (real, name) == (sys, "platform") else getattr(real, name)


def import_as_on_windows(name, globals=None, locals=None, fromlist=(), level=0):
    ours = str((globals or {}).get("__file__")).startswith(OURS)
    if ours and name in UNIX_MODULES:
        raise ModuleNotFoundError(f"Windows has no module {name}")
    module = real_import(name, globals, locals, fromlist, level)
    return OnWindows(name) if ours and name in ("os", "signal", "sys") else module


if __name__ == "__main__":
    builtins.__import__ = import_as_on_windows
    del sys.argv[0]
    runpy.run_module(sys.argv[0], run_name="__main__")
