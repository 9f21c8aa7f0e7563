"""Gaussian errors that are independent but for one effect per subject, which is integrated out."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

type Products = tuple[Array, Array]


class NestedErrors(NamedTuple):
    """Column k has covariance diag(1 / precision_k) + loading_k loading_k′ within each subject."""

    precision: Array
    """Specimens × columns."""
    loading: Any = None
    subject: Any = None
    subjects: int = 0

    def products(self, design: Array, responses: Array) -> Products:
        """X′V⁻¹X and X′V⁻¹y, each with a last axis of columns."""
        size, weighted = design.shape[1], responses * self.precision
        pairs = (design[:, :, None] * design[:, None]).reshape(len(design), -1)
        of_design, of_response = (
            (pairs.T @ self.precision).reshape(size, size, -1),
            design.T @ weighted,
        )
        if self.subject is None:
            return of_design, of_response
        pulls = self._by_subject(design[..., None] * (self.precision * self.loading)[:, None])
        scores = pulls / self._subject_precision()[:, None]
        return (
            of_design - jnp.sum(scores[:, :, None] * pulls[:, None], axis=0),
            of_response
            - jnp.sum(scores * self._by_subject(weighted * self.loading)[:, None], axis=0),
        )

    def log_density(self, errors: Array) -> Array:
        """Of each column."""
        weighted = errors * self.precision
        twice = jnp.sum(jnp.log(self.precision) - weighted * errors, axis=0)
        if self.subject is not None:
            pulls, precision = self._by_subject(weighted * self.loading), self._subject_precision()
            twice += jnp.sum(pulls**2 / precision - jnp.log(precision), axis=0)
        return twice / 2

    def draw_subject_scores(self, key: Array, errors: Array) -> Array:
        """The standard normals that the loadings multiply, given the errors."""
        precision, pulls = (
            self._subject_precision(),
            self._by_subject(errors * self.precision * self.loading),
        )
        return (pulls + jnp.sqrt(precision) * jax.random.normal(key, pulls.shape)) / precision

    def _subject_precision(self) -> Array:
        return 1 + self._by_subject(self.precision * self.loading**2)

    def _by_subject(self, values: Array) -> Array:
        return group_sums(values, self.subject, self.subjects)


def group_sums(values: Array, group: Array, groups: int) -> Array:
    return jax.ops.segment_sum(values, group, groups, mode="promise_in_bounds")
