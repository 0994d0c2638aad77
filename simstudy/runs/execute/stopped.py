"""The error that ends a run early."""


class RunStopped(RuntimeError):
    """A run cannot go on. Its finished fits are kept, and the same command resumes it."""
