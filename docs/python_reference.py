"""Rewrite python.md from the docstrings of the public functions and classes: `python docs/python_reference.py`."""

import inspect
import re
from functools import cached_property
from pathlib import Path

import simstudy
from simstudy.report.tables import Table

PAGE = Path(__file__).with_name("python.md")
OPENING = """# Python reference

Everything that the command line does is also a function of the package `simstudy`.
[Commands and Python](usage.md#python) is a short tour, and this page lists it all. It is made from the docstrings, so
`help(simstudy.fit)` shows the same text.

Tables are pandas DataFrames. Where a function takes `results`, you can give what `run` returned or the path of its
folder. The examples that read `results/recovery` follow `simstudy run recovery`.
"""
SECTIONS = {
    "Running a study": ("run", "plan", "load", "status", "replay", "Study", "Results", "Plan", "Replay"),
    "One data set": ("generate", "fit", "models", "Generated", "Fitted"),
    "Tables and figures": ("write_report", "table", "figure", "margins", "contrasts", "anova", "agreement", "Table"),
    "Checks": ("check", "save_baseline", "Check"),
    "Your own code": ("check_model", "outside", "ModelCheck"),
    "Errors": ("InputError", "RunStopped"),
}
INTERNAL = ("at_levels", "curves", "with_ids")
"""Members that only simstudy's own modules call."""


def call(name, function):
    """Return a signature without its types, which the text explains better."""
    given = inspect.signature(function).parameters.values()
    plain = [each.replace(annotation=each.empty) for each in given if each.name != "self"]
    return f"{name}{inspect.Signature(plain)}"


def text_of(documented):
    """Return a docstring with its examples as blocks of code."""
    paragraphs = inspect.getdoc(documented).split("\n\n")
    return "\n\n".join(f"```pycon\n{text}\n```" if text.startswith(">>>") else text for text in paragraphs)


def members(holder):
    rows = []
    for name, member in inspect.getmembers(holder):
        is_value = isinstance(member, property | cached_property)
        if name.startswith("_") or name in INTERNAL or not (is_value or inspect.isroutine(member)):
            continue
        if text := inspect.getdoc(member):
            meaning = " ".join(re.sub(r"\n\n>>>.*", "", text, flags=re.DOTALL).split())
            rows.append(f"| `{name if is_value else call(name, member)}` | {meaning} |")
    return "\n".join(["| member | meaning |", "|---|---|", *rows]) if rows else ""


def entry(name):
    public = Table if name == "Table" else getattr(simstudy, name)
    if inspect.isfunction(public):
        return [f"### {name}", f"```text\n{call(f'simstudy.{name}', public)}\n```", text_of(public)]
    return [f"### {name}", text_of(public), "" if issubclass(public, Exception) else members(public)]


def page():
    parts = [OPENING.strip()]
    for title, names in SECTIONS.items():
        parts += [f"## {title}", *(part for name in names for part in entry(name) if part)]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8", newline="\n")
