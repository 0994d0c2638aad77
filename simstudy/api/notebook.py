"""Results as a notebook shows them."""

from html import escape

import pandas as pd

from simstudy.report.summary_layout import summary_notes, summary_sections


def summary_html(summary: pd.DataFrame, factors: list[str]) -> str:
    tables = [
        pd.DataFrame(section.rows, columns=section.header).to_html(index=False) + section.more
        for section in summary_sections(summary, factors)
    ]
    return "".join(tables) + f"<p>{'<br>'.join(map(escape, summary_notes(summary)))}</p>"
