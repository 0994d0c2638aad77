"""Known items that each replication supplies: its true values, or the calibration of another sample."""

from dataclasses import replace

import numpy as np

from simstudy.arrays import Floats
from simstudy.data import Dataset
from simstudy.errors import InputError
from simstudy.estimate.known import STANDARD_MOMENTS, KnownValues
from simstudy.fields import Field
from simstudy.files.data import MOST_RESPONSES
from simstudy.metrics.truth import link, true_values
from simstudy.model.bound import NO_ITEM, BoundModel, bind
from simstudy.simulate.generator import Condition, Sample
from simstudy.spec.fits import Fit, check_fit
from simstudy.spec.known import TRUTH


def knowing(fit: Fit, bound_model: BoundModel, values: Floats, without: tuple[str, ...] = ()) -> Fit:
    """Return the fit with one group's `values` as those that are known, but for the moments named in `without`."""
    assert fit.known
    labels = bound_model.labels
    of_traits = (labels.item == NO_ITEM) & ~np.isnan(values)
    moments = {
        name: values[of_traits & (labels.name == name)].tolist() for name in {*labels.name[of_traits]} - {*without}
    }
    return replace(fit, known=replace(fit.known, found=KnownValues(values[labels.item != NO_ITEM], moments)))


def knowing_truth(fit: Fit, condition: Condition, sample: Sample) -> Fit:
    """The items are as the reference group has them. The true mean and variance of theta stay unknown."""
    assert fit.known
    coding = fit.coding(sample.data.items)
    bound_model = bind(fit.model, coding.items)
    labels, values = bound_model.labels, true_values(link(sample, condition, None, "none"), bound_model, coding, False)
    wanted = np.isin(labels.item, fit.known.chosen(len(coding.items)) or range(len(coding.items)))
    if (lacking := wanted & np.isnan(values) & ~labels.fixed).any():
        position = lacking.argmax()
        raise InputError(
            f"the truth has no value for {labels.name[position]} of item {labels.item[position] + 1} as "
            f"{fit.model.name} means it. Fit the generating model, or use known: {{from: calibration, N: ...}}."
        )
    return knowing(fit, bound_model, values, without=tuple(STANDARD_MOMENTS))


def check_in_study(fit: Fit, entry: Field, condition: Condition, where: str) -> None:
    """Refuse a truth or a calibration that could not give the fit its items."""
    known, outline = fit.known, condition.draw_outline(1)
    if known and known.source == TRUTH:
        bound_model, values, spread = condition.draw_items(1)
        nobody = Dataset(np.empty((0, condition.items), np.int32), outline.items)
        sample = Sample(
            bound_model, values[None], np.empty((0, bound_model.trait_count)), nobody, spread, np.empty(0, bool)
        )
        try:
            knowing_truth(fit, condition, sample).table(outline._replace(items=fit.coding(outline.items).items))
        except InputError as error:
            entry.fail(f"is impossible{where}: {error}")
    elif known and known.persons:
        if known.persons * condition.items > MOST_RESPONSES:
            known.origin.fail(f"has N = {known.persons}{where}, but N x J may be at most {MOST_RESPONSES:,}.")
        if not all(condition.forms[0]):
            known.origin.fail(f"calibrates on the reference group, which is not given every item{where}.")
        check_fit(fit.calibration, entry, outline.pooled(), where)
