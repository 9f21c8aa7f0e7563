"""Gaussian errors that are independent but for one effect per subject, which is integrated out.

This is the one form of subject effects. Mediation has a column for each taxon, with variances of
its own. The regressions have one column, which their residual covariance multiplies.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Int

from biomezoo.inference.mcmc.kernel import Numbers

type Products = tuple[Float[Array, "term term column"], Float[Array, "term column"]]
type BySample = Float[Numbers, "sample column"]
type BySubject = Float[Numbers, "subject column"]


class NestedErrors(NamedTuple):
    """Column k has covariance diag(1 / precision_k) + loading_k loading_k′ within each subject."""

    precision: BySample
    loading: BySample | float = 0
    subject: Int[Numbers, " sample"] | None = None
    subjects: int = 0

    def scaled(self, factors: Float[Numbers, " sample"]) -> "NestedErrors":
        """With each sample's own sd multiplied by a factor."""
        return self._replace(precision=self.precision / factors[:, None] ** 2)

    def products(self, design: Float[Array, "sample term"], responses: BySample) -> Products:
        """X′V⁻¹X and X′V⁻¹y."""
        size, weighted = design.shape[1], responses * self.precision
        pairs = (design[:, :, None] * design[:, None]).reshape(len(design), -1)
        of_design = (pairs.T @ self.precision).reshape(size, size, -1)
        if self.subject is None:
            return of_design, design.T @ weighted
        pulls = self._by_subject(design[..., None] * (self.precision * self.loading)[:, None])
        scores = pulls / self._subject_precision()[:, None]
        of_response = jnp.sum(scores * self._by_subject(weighted * self.loading)[:, None], axis=0)
        of_design -= jnp.sum(scores[:, :, None] * pulls[:, None], axis=0)
        return of_design, design.T @ weighted - of_response

    def log_determinant(self) -> Float[Array, " column"]:
        total = -jnp.log(self.precision).sum(axis=0)
        return total if self.subject is None else total + jnp.log(self._subject_precision()).sum(0)

    def log_density(self, errors: BySample) -> Float[Array, " column"]:
        weighted = errors * self.precision
        twice = self.log_determinant() + jnp.sum(weighted * errors, axis=0)
        if self.subject is not None:
            pulls = self._by_subject(weighted * self.loading)
            twice -= jnp.sum(pulls**2 / self._subject_precision(), axis=0)
        return -twice / 2

    def whiten(self, errors: BySample) -> BySample:
        """A linear map that makes such errors standard normal, at a cost linear in the subjects."""
        return self._within_subjects(errors * self.precision**0.5, -0.5)

    def unwhiten(self, whitened: BySample) -> BySample:
        return self._within_subjects(whitened, 0.5) * self.precision**-0.5

    def subject_scores(self, errors: BySample, noise: BySubject) -> BySubject:
        """What the loadings multiply, given the errors. `noise` is a draw from the prior."""
        precision = self._subject_precision()
        pulls = self._by_subject(errors * self.precision * self.loading)
        return (pulls + precision**0.5 * noise) / precision

    def without_subjects(self, key: Array, errors: Array) -> tuple[Array, Array]:
        """The errors less a draw of their subjects' effects, and that draw's scores."""
        noise = jax.random.normal(key, (self.subjects, errors.shape[1]))
        if self.subject is None:
            return errors, noise
        scores = jnp.asarray(self.subject_scores(errors, noise))
        return errors - self.loading * scores[self.subject], scores

    def _within_subjects(self, values: BySample, power: float) -> BySample:
        """Times (I + u u′) to the power ½ or −½, where u is the whitened loading."""
        if self.subject is None:
            return values
        unit, root = self.loading * self.precision**0.5, self._subject_precision() ** 0.5
        factor = 1 / (1 + root) if power > 0 else -1 / (root + root**2)
        return values + unit * (factor * self._by_subject(unit * values))[self.subject]

    def _subject_precision(self) -> BySubject:
        return 1 + self._by_subject(self.precision * self.loading**2)

    def _by_subject(self, values: Numbers) -> Numbers:
        assert self.subject is not None
        return group_sums(values, self.subject, self.subjects)


def group_sums(values: Numbers, group: Int[Numbers, " row"], groups: int) -> Numbers:
    """Over the first axis. NumPy arrays stay NumPy's."""
    if not (isinstance(values, np.ndarray) and isinstance(group, np.ndarray)):
        return jax.ops.segment_sum(values, group, groups, mode="promise_in_bounds")
    sums = np.zeros((groups, *values.shape[1:]), values.dtype)
    np.add.at(sums, group, values)
    return sums
