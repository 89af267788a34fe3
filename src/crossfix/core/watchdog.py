"""Runs a command until standard input closes, as it does however the parent dies.

Run as a script. Unlike a parent-death signal, it also ends an engine's worker processes.
"""

import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress

_GRACE_SECONDS = 5


def _signal_group(engine: "subprocess.Popen[bytes]", number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(engine.pid, number)


def _stop(engine: "subprocess.Popen[bytes]") -> None:
    _signal_group(engine, signal.SIGTERM)
    killer = threading.Timer(_GRACE_SECONDS, _signal_group, (engine, signal.SIGKILL))
    killer.daemon = True
    killer.start()


def main() -> int:
    engine = subprocess.Popen(sys.argv[1:], stdin=subprocess.DEVNULL, process_group=0)
    signal.signal(signal.SIGTERM, lambda *_: _stop(engine))

    def watch_parent() -> None:
        os.read(0, 1)
        _stop(engine)

    threading.Thread(target=watch_parent, daemon=True).start()
    status = engine.wait()
    _signal_group(engine, signal.SIGKILL)
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    sys.exit(main())
