"""The errors that users see, and help with near misses."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """A spec, setting or file cannot be used. The message gives the place, the value and the way out."""


class RunStopped(RuntimeError):
    """A run cannot go on. Its finished fits are kept, and the same command resumes it."""


_OTHER_NAMES = {
    "grm": ("graded", "graded-response", "gr", "samejima"),
    "gpcm": ("gpc", "muraki"),
    "pcm": ("partial-credit", "masters"),
    "rsm": ("rating-scale", "andrich"),
    "nrm": ("nominal", "bock"),
    "1pl": ("1plm",),
    "2pl": ("2plm", "birnbaum"),
    "3pl": ("3plm",),
    "4pl": ("4plm",),
    "truncated-normal": ("truncnorm", "rtruncnorm", "tnorm", "truncated"),
    "normal": ("gaussian", "rnorm"),
    "lognormal": ("lnorm", "rlnorm"),
    "t": ("student", "student-t", "students-t", "rt"),
    "chi-square": ("chisq", "chi2", "rchisq"),
    "a": ("discrimination", "slope"),
    "b": ("difficulty", "location"),
    "d": ("intercept",),
    "g": ("c", "guess", "asymptote"),
    "low": ("min", "lower"),
    "high": ("max", "upper"),
}
"""What other programs and books call a choice."""


def listing(words: Iterable[str], last: str = "and", most: int = 12) -> str:
    """Return `a, b and c`, cut short if there are more than `most`."""
    every = list(words)
    shown = every if len(every) <= most else [*every[: most - 1], f"{len(every) - most + 1} more"]
    return f" {last} ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def suggest(word: str, choices: Iterable[str]) -> str:
    """Return a sentence with the choice nearest to `word`, or with all of them."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    nearest = [name for name, others in _OTHER_NAMES.items() if word.lower() in others and name in by_lower_case]
    nearest = nearest or get_close_matches(word.lower(), by_lower_case, n=1)
    if nearest:
        return f"Did you mean {by_lower_case[nearest[0]]}?"
    return f"Choose from {', '.join(by_lower_case.values())}." if by_lower_case else "There are none here."
