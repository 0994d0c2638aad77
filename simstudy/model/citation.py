"""How a paper would introduce a model."""

from typing import NamedTuple


class Citation(NamedTuple):
    title: str
    """Its full name, as it stands after "the"."""
    abbreviation: str = ""
    source: str = ""
    """As APA style cites it in brackets. report/methods/references.txt has the whole reference."""
    formula: str = ""
    """For a model that papers parameterise in several ways."""
    options: str = "categories"
    """What an item's `options` counts."""

    @property
    def short_name(self) -> str:
        return self.abbreviation or self.title
