"""The terms that pibble, orthus and MiCoRe may all have."""

from biomezoo.models.regression.term import Term
from biomezoo.models.regression.terms import depth_noise, gaps, sample_scales, subjects

TERMS: tuple[type[Term], ...] = (
    subjects.Subjects,
    gaps.Gaps,
    sample_scales.SampleScales,
    depth_noise.DepthNoise,
)
