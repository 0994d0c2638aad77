"""The one error that users see, and help with near misses."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """A spec, setting or file cannot be used. The message gives the place, the value and the way out."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """Return a sentence with the choice nearest to `word`, or with all of them."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    nearest = get_close_matches(word.lower(), by_lower_case, n=1)
    if nearest:
        return f"Did you mean {by_lower_case[nearest[0]]}?"
    return f"Choose from {', '.join(by_lower_case.values())}." if by_lower_case else "There are none here."
