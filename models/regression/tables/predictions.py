"""What pibble, orthus and MiCoRe fits all answer: their parameters, and what those predict."""

from collections.abc import Iterator
from functools import partial
from typing import ClassVar

import numpy as np
import pandas as pd
from jaxtyping import Float

from biomezoo.data.errors import InputError
from biomezoo.data.options import TableLike
from biomezoo.data.taxa.coordinates import Coordinates
from biomezoo.inference.diagnostics.convergence import spread
from biomezoo.inference.run.resources import require_memory
from biomezoo.inference.run.settings import FEWEST_DRAWS
from biomezoo.inference.summary.posterior import by_quantity, labelled
from biomezoo.models.effects.tables import EFFECT_TABLES
from biomezoo.models.regression.definition import RegressionModel
from biomezoo.models.regression.prediction import JointDraw, rows_of
from biomezoo.models.regression.tables import log_ratios as tables
from biomezoo.models.regression.tables.coefficients import CoefficientTables
from biomezoo.models.regression.tables.parameters import is_named
from biomezoo.models.regression.term import Rows

JOINT_DRAWS = 800


class RegressionTables[M: RegressionModel](CoefficientTables[M]):
    table_names: ClassVar[tuple[str, ...]] = (
        "coefficients",
        *EFFECT_TABLES,
        "correlations",
        "variances",
    )

    def predict(
        self,
        metadata: TableLike | None = None,
        coordinates: Coordinates = "clr",
        *,
        reference: str | None = None,
        noise: bool = False,
        depth: int | None = None,
        draws: int = JOINT_DRAWS,
    ) -> pd.DataFrame:
        """The taxa and features at new covariates, or by default at the fitted ones.

        Args:
            metadata: A table, or a dict of values. If it names a fitted subject, that subject's
                effect is included.
            coordinates: Log-ratios, of the taxa where they are present; or "proportions" or
                "counts", which come from the fitted samples' own compositions.
            reference: The taxon in the denominator, for "alr".
            noise: Give intervals for a new sample, and not for the mean. Counts always have it.
            depth: The reads per sample, for counts. By default the fitted samples' median.
            draws: About how many posterior draws to use.

        Returns:
            A row for each `sample_id` and `feature`, with `mean`, `sd`, and the 95% interval from
            `lower` to `upper`.

        Example:
            >>> fit = bz.sim.example_fit("pibble")
            >>> new = {"group": "treated", "age": [30, 60]}
            >>> len(fit.predict(new, "proportions", draws=100))
            12
        """
        (ids, rows), generator = rows_of(self.model.community, metadata), self._generator()
        as_counts = is_named(coordinates, "counts")
        if depth is not None and not (as_counts and depth >= 1):
            raise InputError("depth is a number of reads, and applies to coordinates='counts'.")
        require_memory(
            24.0 * draws * len(ids) * len(self.model.coords["feature"]),
            "This prediction",
            "Predict fewer samples at a time, or lower draws.",
        )
        if noise or as_counts:
            values = np.array([x.simulate(rows, generator) for x in self.joint_draws(draws)])
        else:
            values = np.array([x.means(rows) for x in self.joint_draws(draws, roots=False)])
        if not (as_counts or is_named(coordinates, "proportions")):
            return self._samples(values[None], ids, coordinates, reference, "feature")
        responses = self._responses("clr", reference)
        shares = self._predicted_proportions(rows, draws, noise or as_counts, generator)
        if as_counts:
            reads = int(depth or np.median(self.model.problem.depths))
            shares = generator.multinomial(reads, shares)
        values[..., : responses.taxa] = shares
        return self.finished_table(tables.sample_table(values[None], ids, responses, "feature"))

    def r_squared(self, *, with_subjects: bool = False, draws: int = JOINT_DRAWS) -> pd.DataFrame:
        """The share of variance that the covariates explain (Bayesian R²).

        Args:
            with_subjects: Count the variance between subjects as explained.
            draws: About how many posterior draws to use.

        Returns:
            A row for all taxa together in CLR, then one for each `feature`, with `mean`, `sd`, and
            the 95% interval from `lower` to `upper`.

        Example:
            >>> fit = bz.sim.example_fit("pibble")
            >>> fit.r_squared(draws=100)["feature"][0]
            'all taxa'
        """
        responses, rows = self._responses("clr", None), rows_of(self.model.community, None)[1]
        joint = self.joint_draws(draws)
        shares = [x.explained(rows, responses.taxa, with_subjects=with_subjects) for x in joint]
        keys = responses.keys("feature", np.arange(len(responses.names)))
        keys = {column: ["all taxa", *names] for column, names in keys.items()}
        table = labelled(keys, by_quantity(np.array([shares])), diagnosed=False)
        return self.finished_table(table.drop(columns="p_positive"))

    def joint_draws(self, wanted: int, *, roots: bool = True) -> Iterator[JointDraw]:
        """Some draws of all parameters together, spread over the chains.

        Args:
            wanted: About how many draws to give.
            roots: Whether to draw the covariance too, which is the costly part.

        Yields:
            One draw at a time. Its `values` are the recorded arrays by name, and its `root` times
            that root's transpose is the residual covariance in CLR.

        Example:
            >>> fit = bz.sim.example_fit("pibble")
            >>> draw = next(fit.joint_draws(100))
            >>> draw.values["coefficients"].shape
            (3, 6)
        """
        for place in self._spread_draws(wanted):
            draw = divmod(int(place), self.shape[1])
            root = self._clr_covariance.root(draw) if roots else np.zeros((0, 0))
            yield JointDraw({k: x[draw] for k, x in self.draws.items()}, root, self.model.problem)

    def _spread_draws(self, wanted: int) -> np.ndarray:
        if wanted < FEWEST_DRAWS:
            raise InputError(f"draws must be at least {FEWEST_DRAWS}, not {wanted}.")
        return spread(len(self._mean_coefficients), wanted)

    def _predicted_proportions(
        self, rows: Rows, draws: int, noise: bool, generator: np.random.Generator
    ) -> Float[np.ndarray, "draw row taxon"]:
        """The mean composition, or with `noise` that of a new sample."""
        population, is_set = self._population, np.ones(rows.design.shape[1], bool)
        closeness, taxa = population.closeness(rows.design, is_set), self._taxa
        is_known = rows.subjects < len(self.model.coords["subject"])
        new_samples = partial(population.new_samples, generator=generator)
        predict = new_samples if noise else population.means
        shares = np.empty((len(places := self._spread_draws(draws)), len(is_known), taxa))
        for drawn, place in zip(shares, places, strict=True):
            weights = population.bootstrapped(closeness, generator)
            effects = self._mean_coefficients[place]
            taken, given = (x @ effects for x in population.moves(rows.design, is_set, weights))
            drawn[~is_known] = predict(weights[:, ~is_known], taken, given[~is_known])
            if is_known.any():  # Each sample's subject then gives way to the row's own.
                of_subjects = self.draws["subject_effects"][divmod(place, self.shape[1])]
                taken += of_subjects[population.subjects, :taxa]
                given = given[is_known] + of_subjects[rows.subjects[is_known], :taxa]
                drawn[is_known] = predict(weights[:, is_known], taken, given)
        return shares
