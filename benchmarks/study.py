"""A whole study through the command line, beside SimDesign with mirt."""

import tempfile
from argparse import Namespace
from pathlib import Path

from benchmarks.tools import HERE, SIMSTUDY, duration, markdown, run_process

CELLS = 8
PEER_LOOP = """source(commandArgs(TRUE)[1])
invisible(runSimulation(Design, replications = {}, generate = Generate, analyse = Analyse, summarise = Summarise,
                        seed = 2027 + seq_len(nrow(Design)), filename = "study", progress = FALSE))"""
PEER_REPLICATIONS = 25


def measure(arguments: Namespace) -> str:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        run = (*SIMSTUDY, "run", HERE / "simdesign_study.yaml", "--out")
        run_process(*run, folder / "warm", "--replications", 1)
        runs = {f"simstudy --workers {n}": (run_process(*run, folder / f"{n}", "--workers", n), 500) for n in (1, 2)}
        if arguments.conda:
            (folder / "loop.R").write_text(PEER_LOOP.format(PEER_REPLICATIONS))
            command = (arguments.conda / "bin" / "Rscript", "loop.R", HERE / "peers" / "simdesign_study.R")
            runs["SimDesign + mirt"] = run_process(*command, cwd=folder), PEER_REPLICATIONS
    each = {program: usage.cpu / (CELLS * replications) for program, (usage, replications) in runs.items()}
    peer = each.get("SimDesign + mirt")
    rows = [
        [program, count, duration(usage.wall), duration(each[program]), f"{peer / each[program]:.0f}x" if peer else ""]
        for program, (usage, count) in runs.items()
    ]
    return markdown(["program", "replications a cell", "wall time", "CPU a replication", "ratio"], rows)
