"""The works that a text cites. references.txt has one on each line, in APA style and in alphabetical order."""

import re
from importlib.resources import files


def references_in(text: str) -> list[str]:
    entries = (files(__package__) / "references.txt").read_text(encoding="utf-8").splitlines()
    return [entry for entry in entries if re.search(rf"(\(|; ){re.escape(short_form(entry))}", text)]


def short_form(entry: str) -> str:
    """Return a reference as running text cites it.

    >>> short_form("Bock, R. D., & Aitkin, M. (1981). Marginal maximum likelihood estimation of item parameters")
    'Bock & Aitkin, 1981'
    """
    authors, year = re.split(r" \((\d{4})\)", entry)[:2]
    surnames = authors.replace("& ", "").split(", ")[::2]
    return f"{' & '.join(surnames) if len(surnames) < 3 else f'{surnames[0]} et al.'}, {year}"
