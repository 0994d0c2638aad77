"""A table of text for the terminal, Markdown and LaTeX. Whatever a label holds, it is printed as written."""

import re
import sys
import textwrap
from dataclasses import dataclass, field, replace
from html import escape
from itertools import accumulate, pairwise

from simstudy.report.latex_text import beyond_pdflatex, latex_escaped
from simstudy.report.terminal import text_table

MINUS = "\N{MINUS SIGN}"
MOST_HTML_ROWS = 600
"""Of one table on the page. Its files hold them all."""
MOST_ROWS_ON_A_PAGE = 40
MOST_CHARACTERS_IN_A_LINE = 125


@dataclass(frozen=True)
class Grid:
    name: str
    caption: str
    stub_names: list[str]
    header: list[list[tuple[str, int]]]
    """Rows of headings over the entries, each with the number of columns that it spans."""
    stubs: list[list[str]]
    entries: list[list[str]]
    notes: list[str] = field(default_factory=list)

    def flat_header(self) -> list[str]:
        spread = ([text for text, span in row for _ in range(span)] for row in self.header)
        return [*self.stub_names, *(", ".join(filter(None, texts)) for texts in zip(*spread, strict=True))]

    def columns(self, first: int, end: int) -> "Grid":
        """Return the table with only these columns of entries."""
        header = []
        for row in self.header:
            edges = pairwise(accumulate((span for _, span in row), initial=0))
            spans = (min(right, end) - max(left, first) for left, right in edges)
            header.append([(text, span) for (text, _), span in zip(row, spans, strict=True) if span > 0])
        return replace(self, header=header, entries=[row[first:end] for row in self.entries])

    def body(self) -> list[list[str]]:
        """Return the rows, without the leading labels that repeat those above."""
        rows = []
        for above, stubs, entries in zip([[], *self.stubs], self.stubs, self.entries, strict=False):
            repeated = next(
                (place for place in range(len(stubs)) if stubs[: place + 1] != above[: place + 1]), len(stubs)
            )
            rows.append([""] * repeated + stubs[repeated:] + entries)
        return rows


def plain(grid: Grid) -> str:
    table = text_table(grid.flat_header(), grid.body(), len(grid.stub_names)) if grid.entries else ""
    return "\n\n".join(filter(None, [grid.caption, table, textwrap.fill(" ".join(grid.notes), 110)]))


def markdown(grid: Grid) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|&$~#])", r"\\\1", " ".join(text.split()))

    header = grid.flat_header()
    rules = [":--" if place < len(grid.stub_names) else "--:" for place in range(len(header))]
    lines = [f"| {' | '.join(map(escaped, row))} |" for row in (header, rules, *grid.body())] if grid.entries else []
    note = ["", f"*Note.* {escaped(' '.join(grid.notes))}"] if grid.notes else []
    return "\n".join([f"**{escaped(grid.caption)}**", "", *lines, *note, ""])


def html(grid: Grid) -> str:
    stubs, lines = len(grid.stub_names), []
    for row in grid.header:
        last = row is grid.header[-1]
        cells = [f'<th class="label">{escape(name) if last else ""}</th>' for name in grid.stub_names]
        cells += [f'<th colspan="{span}"{_class("group", not last)}>{escape(text)}</th>' for text, span in row]
        lines.append(f"<tr>{''.join(cells)}</tr>")
    lines.append("</thead><tbody>")
    for number, texts in enumerate(grid.body()[:MOST_HTML_ROWS]):
        cells = [f"<th{_class('long', len(text) > 30)}>{escape(text)}</th>" for text in texts[:stubs]]
        cells += [f"<td>{escape(text.replace('-', MINUS))}</td>" for text in texts[stubs:]]
        starts_section = number and stubs > 1 and texts[0]
        lines.append(f"<tr{_class('first', bool(starts_section))}>{''.join(cells)}</tr>")
    body = "\n".join([f'<table aria-label="{escape(grid.caption)}"><thead>', *lines, "</tbody></table>"])
    table = f'<div class="scroll" tabindex="0">{body}</div>' if grid.entries else ""
    cut = [f"The first {MOST_HTML_ROWS} of {len(grid.entries)} rows."] if len(grid.entries) > MOST_HTML_ROWS else []
    caption, notes = escape(grid.caption), escape(" ".join([*cut, *grid.notes]))
    return f'<div class="table"><p class="caption">{caption}</p>\n{table}\n<p class="note">{notes}</p></div>\n'


def _class(name: str, applies: bool) -> str:
    return f' class="{name}"' if applies else ""


def latex(grid: Grid) -> str:
    """A table that scaling down would make illegible is continued in further tables, split between headings."""
    widths = [max(map(len, column)) + 2 for column in zip(*grid.body(), strict=True)]
    stubs = len(grid.stub_names)
    room, widths = MOST_CHARACTERS_IN_A_LINE - sum(widths[:stubs]), widths[stubs:]
    starts = [0]
    for first, end in pairwise(accumulate((span for _, span in grid.header[0]), initial=0)):
        for place, reach in [(first, end)] if sum(widths[first:end]) <= room else pairwise(range(first, end + 1)):
            if place > starts[-1] and sum(widths[starts[-1] : reach]) > room:
                starts.append(place)
    pieces = [grid.columns(first, end) for first, end in pairwise([*starts, len(widths)])]
    for number, piece in enumerate(pieces[1:], 1):
        pieces[number] = replace(piece, name=f"{grid.name}:{number + 1}", caption=f"{grid.caption} (continued)")
    source = "\n".join(map(_latex_table, pieces))
    if lacking := beyond_pdflatex(source):
        advice = f"Compile it with XeLaTeX or LuaLaTeX and a font that has {lacking}, or change the labels."
        print(f"warning: plain pdflatex cannot print the table {grid.name}. {advice}", file=sys.stderr)
        return f"% Plain pdflatex cannot print this table. {advice}\n{source}"
    return source


def _latex_table(grid: Grid) -> str:
    """A table too long for a page is a longtable, and one too wide for the line is scaled down."""
    stubs = len(grid.stub_names)
    columns = "l" * stubs + "r" * (len(grid.flat_header()) - stubs) or "l"
    caption = f"\\caption{{{latex_escaped(grid.caption)}}}\\label{{tab:{grid.name}}}"
    note = f"\\footnotesize\\textit{{Note.}} {latex_escaped(' '.join(grid.notes))}" if grid.notes else ""
    head = [r"\toprule", *_latex_header(grid), r"\midrule"]
    body = []
    for number, row in enumerate(grid.body()):
        entries = (latex_escaped(entry.replace("-", MINUS)) for entry in row[stubs:])
        if number and stubs > 1 and row[0]:
            body.append(r"\addlinespace")
        body.append(" & ".join([*map(latex_escaped, row[:stubs]), *entries]) + r" \\")
    if len(grid.entries) > MOST_ROWS_ON_A_PAGE:
        lines = [r"% Needs \usepackage{booktabs,longtable}", r"{\scriptsize\setlength{\tabcolsep}{3pt}"]
        lines += [f"\\begin{{longtable}}{{{columns}}}", caption + r"\\", *head, r"\endfirsthead", *head, r"\endhead"]
        lines += [r"\bottomrule", r"\endfoot", *body, r"\end{longtable}", f"\\noindent{note}\\par}}"]
    else:
        lines = [r"% Needs \usepackage{booktabs,graphicx}", r"\begin{table}[htbp]", r"\centering\small", caption]
        lines += [r"\smallskip", r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"]
        lines += [f"\\begin{{tabular}}{{{columns}}}", *head, *body, r"\bottomrule", r"\end{tabular}}"]
        lines += [f"\\par\\smallskip\\parbox{{\\linewidth}}{{{note}}}", r"\end{table}"]
    return "\n".join(lines) + "\n"


def _latex_header(grid: Grid) -> list[str]:
    lines = []
    for row in grid.header:
        last = row is grid.header[-1]
        cells = [latex_escaped(name) if last else "" for name in grid.stub_names]
        cells += [f"\\multicolumn{{{span}}}{{c}}{{{latex_escaped(text)}}}" for text, span in row]
        lines.append(" & ".join(cells) + r" \\")
        if not last:
            ends = list(accumulate((span for _, span in row), initial=len(grid.stub_names)))
            lines.append(
                "".join(
                    f"\\cmidrule(lr){{{end - span + 1}-{end}}}" for end, (_, span) in zip(ends[1:], row, strict=True)
                )
            )
    return lines
