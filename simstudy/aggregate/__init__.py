"""From records to summaries, a cell at a time."""
