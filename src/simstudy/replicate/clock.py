"""The CPU time that a fit takes."""

import os
import time


def cpu_seconds() -> float:
    """Those of an outside program count too."""
    return time.thread_time() + sum(os.times()[2:4])
