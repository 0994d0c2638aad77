"""What a cluster job runs: Dask's worker command, with simstudy's settings and on one interface."""

import sys

import dask
from distributed.cli.dask_worker import main
from distributed.comm.addressing import get_address_host
from distributed.utils import get_ip

from simstudy.runs.clusters.clients import SETTINGS

if __name__ == "__main__":
    # Left to itself a worker listens on every interface, and not only on the one that faces the scheduler.
    host = [] if "--interface" in sys.argv else ["--host", get_ip(get_address_host(sys.argv[1]))]
    dask.config.set(SETTINGS)
    main([*sys.argv[1:], *host, "--no-nanny", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"])
