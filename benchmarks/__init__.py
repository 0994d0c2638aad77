"""Speed and memory, beside the peers. `python -m benchmarks` rewrites docs/benchmarks.md."""
