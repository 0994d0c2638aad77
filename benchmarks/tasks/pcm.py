"""The partial credit model with a free variance."""

from benchmarks.tasks import Task
from benchmarks.tasks.rasch import in_logits


def task() -> Task:
    return in_logits("PCM, 2,000 x 30, 4 categories", "pcm", options=4)
