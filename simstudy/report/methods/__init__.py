"""A study's methods, as paragraphs for a manuscript with their tables and references.

They are written from the manifest alone, so they describe what was run.
"""

import math
from typing import NamedTuple

from simstudy.aggregate.study_findings import StudyFindings
from simstudy.errors import counted
from simstudy.report.formats import Grid
from simstudy.report.methods.estimation import estimation
from simstudy.report.methods.evaluation import evaluation, truth_policy
from simstudy.report.methods.generation import generation
from simstudy.report.methods.given import GivenTables
from simstudy.report.methods.notation import CONVENTION, either, written
from simstudy.report.methods.references import references_in
from simstudy.report.solution import search_method
from simstudy.report.wording import listing, span

_FACTORS = {"N": "sample size (N = {})", "J": "test length (J = {})", "model": "the generating model"}
_SIZES = {"N": "{} persons", "J": "{} items"}


class Methods(NamedTuple):
    paragraphs: list[str]
    tables: list[Grid]
    references: list[str]

    def text(self) -> str:
        return "\n\n".join([*self.paragraphs, "References", *self.references]) + "\n"


def methods(findings: StudyFindings) -> Methods:
    manifest, tables = findings.manifest, GivenTables()
    data = [*_design(findings), *generation(manifest.cells, tables), *truth_policy(manifest)]
    fits = estimation(manifest)
    if any("²" in sentence for sentence in [*data, *fits]):
        data.append(CONVENTION)
    paragraphs = [" ".join(sentences) for sentences in (data, fits, evaluation(findings))]
    return Methods(paragraphs, tables.grids, references_in(" ".join(paragraphs)))


def _design(findings: StudyFindings) -> list[str]:
    manifest, labels, done = findings.manifest, findings.vocabulary.labels, findings.status["done"]
    unknown = manifest.solved.unknown if manifest.solved else None
    factors = [name for name in findings.factors if name != unknown and len(labels[name]) > 1]
    cells = len({tuple(cell.levels[name] for name in factors) for cell in manifest.cells})
    named = [
        _FACTORS.get(name, f"“{name}” ({{}})").replace("{}", either(map(written, labels[name]))) for name in factors
    ]
    is_crossed = cells == math.prod(len(labels[name]) for name in factors)
    verb = "crossed" if is_crossed and len(factors) > 1 else "varied"
    sentences = [f"We {verb} {listing(named)}, which gave {counted(cells, 'condition')}."] if factors else []

    sizes = []
    for key, frame in _SIZES.items():
        values = sorted({cell.condition[key] for cell in manifest.cells if key in cell.condition})
        if values and key not in (*factors, unknown):
            sizes.append(frame.format(either(map(written, values))))
    if sizes:
        sentences.append(f"A data set had {listing(sizes)}.")
    if manifest.solved:
        return [*sentences, search_method(manifest.solved), f"The search took {counted(int(done.sum()), 'fit')}."]
    replications = f"{span(done.min(), done.max())} replications"
    sentences.append(f"Each condition had {replications}." if factors else f"There were {replications}.")
    if manifest.precision:
        sentences.append("Replications were added until a target Monte Carlo error or a cap was reached.")
    return sentences
