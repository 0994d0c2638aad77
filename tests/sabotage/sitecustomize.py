"""Python runs this in every process that a fault test starts, so that the faults reach the workers."""

import os
import signal
import sys

if "SABOTAGE" in os.environ and "resource_tracker" not in " ".join(sys.orig_argv):
    import saboteur

    from simstudy.runs.replicate.replication import Replication

    Replication.fit = saboteur.sabotaged(Replication.fit)
    sys.addaudithook(saboteur.allow_loopback_only)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # Tests started in the background ignore Ctrl-C.
