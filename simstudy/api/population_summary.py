"""The parts of a printed fit that describe its population."""

import numpy as np
import pandas as pd

from simstudy.api.fit_results import FitResults
from simstudy.api.population_tables import DENSITY_POINTS, population_tables
from simstudy.arrays import Floats
from simstudy.errors import listing
from simstudy.report.terminal import cell_text, frame_text, text_table
from simstudy.traits.density import FINE_GRID
from simstudy.traits.shaped import Shaped

LONGEST_BAR = 40
SHOWN_REACH, SHOWN_SPACING = 4.0, 0.5
LOWEST_MODE = 0.1
"""As a share of the highest."""
SEVERAL_MODES = "A density with one mode is often estimated with several, so these are no evidence of subgroups."


def population_sections(fitted: FitResults) -> list[str]:
    """Return blocks of text, each a sentence or two above a table."""
    writers = {"effects": _effects, "density": _density, "linking": _linking, "equating": _equating}
    sections = [writers[name](fitted, table) for name, table in population_tables(fitted).items()]
    if count := fitted.settings.population.plausible_values:
        sections.append(f"Each person has {count} plausible values. Analyse each set by itself, and pool the results.")
    return sections


def _with_error(value: float, se: float) -> str:
    """An effect for each dollar or each gram needs more decimals."""
    size = abs(value) if np.isnan(se) else se
    digits = max(3, 1 - int(np.floor(np.log10(size)))) if size else 3
    return cell_text(value, digits) + ("" if np.isnan(se) else f" ({se:.{digits}f})")


def _effects(fitted: FitResults, table: pd.DataFrame) -> str:
    lines = [
        "Latent regression. The trait's mean is that at the covariates' origin, and its variance is the residual's."
    ]
    centred = table[table["origin"] != 0].drop_duplicates("covariate")
    if len(centred):
        named = listing(
            (f"{name} from {origin:.6g}" for name, origin in centred[["covariate", "origin"]].values), most=60
        )
        lines.append(f"A covariate that never reaches 0 is measured from its mean: {named}.")
    rows = [
        [row["covariate"], row["trait"], _with_error(row["estimate"], row["se"]) + ("!" if row["flag"] else "")]
        for row in table.to_dict("records")
    ]
    return "\n".join([*lines, text_table(["covariate", "trait", "beta"], rows, 2)])


def _density(fitted: FitResults, table: pd.DataFrame) -> str:
    bound_model, population = fitted.estimates.bound_model, fitted.settings.population
    shaped = bound_model.distribution
    assert isinstance(shaped, Shaped)
    nodes, weights = shaped.density.quadrature(fitted.estimates.values[bound_model.trait_span][shaped.added], FINE_GRID)
    name = f"{population.density}, degree {population.degree}" if population.degree else population.density
    shape = f"skewness {nodes[0] ** 3 @ weights:z.2f}, excess kurtosis {nodes[0] ** 4 @ weights - 3:z.2f}"
    shown = table[(np.abs(DENSITY_POINTS) <= SHOWN_REACH) & (DENSITY_POINTS % SHOWN_SPACING == 0)]
    bars = (LONGEST_BAR * shown["density"] / shown["density"].max()).round().astype(int)
    rows = [
        f"{theta:z6.2f}  {height:7.3f}  {'#' * bar}".rstrip()
        for theta, height, bar in shown.assign(bar=bars).itertuples(index=False)
    ]
    caveats = [SEVERAL_MODES] if _count_modes(table["density"].to_numpy()) > 1 else []
    return "\n".join([f"Estimated density ({name}): {shape}.", " theta  density", *rows, *caveats])


def _count_modes(heights: Floats) -> int:
    rises = np.diff(heights) > 0
    return int((rises[:-1] & ~rises[1:] & (heights[1:-1] > LOWEST_MODE * heights.max())).sum())


def _linking(fitted: FitResults, table: pd.DataFrame) -> str:
    link = fitted.settings.grouping.link
    rows = [
        [row["group"], _with_error(row["slope"], row["slope_se"]), _with_error(row["intercept"], row["intercept_se"])]
        for row in table.to_dict("records")
    ]
    title = f"Linking ({link.method if link else 'concurrent'}). A group's own theta is A theta + B on this scale."
    return "\n".join([title, text_table(["group", "A", "B"], rows, 1)])


def _equating(fitted: FitResults, table: pd.DataFrame) -> str:
    titles = {"equated_true_score": "by true scores", "equated_observed_score": "by observed scores"}
    title = f"Summed scores, equated to the form of group {fitted.group_names[0]}."
    return "\n".join([title, frame_text(table.rename(columns=titles), 2)])
