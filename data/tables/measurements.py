"""Preparing a table of measurements, such as metabolite intensities, for a Gaussian model.

A missing value is NaN. Under the log transform a zero becomes −∞, which stands for any value below
the feature's detection limit: the least that was measured.
"""

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy.special import ndtri

from biomezoo.data.errors import InputError, listing, require_known
from biomezoo.data.options import MeasurementOptions
from biomezoo.data.tables.checked import refuse_values, source_of
from biomezoo.data.taxa.filtering import check_most

type _ByFeature = Float[np.ndarray, " feature"]

TRANSFORMS = "log", "none"
_LEAST_DETECTED = 0.5
# Log likelihood ratios of a log-normal to a normal. The first is that at a CV of about 0.25.
_RAW_GAIN_PER_VALUE, _RAW_GAIN = 0.03, 8


def prepare_measurements(
    table: pd.DataFrame, options: MeasurementOptions
) -> tuple[pd.DataFrame, list[str]]:
    """The features to fit, on their Gaussian scale, and notes on what was done."""
    source, transform = source_of(table), options.transform
    if transform is None and _looks_raw(table):
        raise InputError(
            f"{source}: looks like raw intensities or concentrations, since its features are "
            "positive and skewed. On that scale a few large values make false correlations. Give "
            "transform='log' (--transform log), or 'none' to fit the values as they are."
        )
    values, notes = transformed(table, transform), []
    is_flat = values.where(np.isfinite(values)).nunique() < 2
    is_rare = np.isneginf(values).sum() > (1 - _LEAST_DETECTED) * values.count()
    for is_left_out, cause in (
        (is_rare, "are undetected in most samples"),
        (is_flat & ~is_rare, "have one value or none"),
    ):
        if is_left_out.any():
            names = values.columns[is_left_out]
            notes.append(f"{len(names):,} features {cause}, and are set aside: {listing(names)}.")
    values = values.loc[:, ~(is_flat | is_rare)]
    if values.empty:
        raise InputError(f"{source}: has no feature left to model. {' '.join(notes)}")
    if (most := options.max_features) is not None:
        check_most("max_features", most)
        if most < values.shape[1]:
            notes.append(f"The {most:,} best measured of {values.shape[1]:,} features are kept.")
            values = _best_measured(values, most, transform == "log")
    values.attrs = table.attrs
    return values, notes


def transformed(table: pd.DataFrame, transform: str | None) -> pd.DataFrame:
    require_known(transform or "none", TRANSFORMS, "a transform")
    if transform != "log":
        return table
    remedy = "If the table is on a log scale already, give transform='none'."
    refuse_values(table, table.to_numpy() < 0, "is negative, and has no log", remedy)
    with np.errstate(divide="ignore"):
        return table.apply(np.log)


def detection_limits(values: Float[np.ndarray, "sample feature"]) -> _ByFeature:
    return np.where(np.isfinite(values), values, np.inf).min(axis=0)


def variance_above(share_below: np.ndarray) -> np.ndarray:
    """What is left of a standard normal's variance when its lowest share is cut off."""
    cut, height = _cut_and_height(share_below)
    mean = height / (1 - share_below)
    return 1 + cut * mean - mean**2


def normal_moments(values: Float[np.ndarray, "sample feature"]) -> tuple[_ByFeature, ...]:
    """Each feature's mean and variance, undetected values included, and the mean of those."""
    measured = np.where(np.isfinite(values), values, np.nan)
    share = np.isneginf(values).sum(axis=0) / np.sum(~np.isnan(values), axis=0)
    variances = np.nanvar(measured, axis=0, ddof=1) / variance_above(share)
    shift = np.sqrt(variances) * _cut_and_height(share)[1]
    means = np.nanmean(measured, axis=0) - shift / (1 - share)
    below = means - shift / np.maximum(share, 0.5 / len(values))
    limits = detection_limits(values)
    return means, variances, np.where(share > 0, np.minimum(below, limits), limits)


def with_undetected_filled(table: pd.DataFrame, like: pd.DataFrame) -> pd.DataFrame:
    """With the mean that undetected values have in the table `like`."""
    filling = pd.Series(normal_moments(like.to_numpy())[2], like.columns)
    return table.mask(np.isneginf(table), filling, axis=1)


def _cut_and_height(share_below: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    cut = np.maximum(ndtri(share_below), -40)
    return cut, np.exp(-(cut**2) / 2) / np.sqrt(2 * np.pi)


def _looks_raw(table: pd.DataFrame) -> bool:
    """Does a log-normal fit most features clearly better than a normal does?"""
    positive = table.where(table > 0)
    varies = positive.nunique() > 2
    positive, is_signed = positive.loc[:, varies], (table.loc[:, varies] < 0).any()
    logs = positive.apply(np.log)
    gains = (np.log(positive.std() / logs.std()) - logs.mean()).mask(is_signed, 0)
    return bool(gains.median() > _RAW_GAIN_PER_VALUE and gains @ positive.count() > _RAW_GAIN)


def _best_measured(values: pd.DataFrame, most: int, are_logs: bool) -> pd.DataFrame:
    """By their number of measured values, and then by their median intensity or else their sd."""
    measured = values.where(np.isfinite(values))
    size = measured.median() if are_logs else measured.std()
    ranks = pd.DataFrame({"count": measured.count(), "size": size}).sort_index()
    return values.loc[:, values.columns.isin(ranks.nlargest(most, ["count", "size"]).index)]
