"""The base of every model: what it must provide, and the `fit` that it gets in return."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import nullcontext
from functools import cache
from importlib.metadata import version
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, ClassVar, Self

import pandas as pd
import xarray as xr

from biomezoo.data.declaration import Json
from biomezoo.data.errors import InputError
from biomezoo.data.files import PathLike
from biomezoo.inference.diagnostics.convergence import (
    Convergence,
    ConvergenceWarning,
    Monitored,
    assess,
)
from biomezoo.inference.mcmc.kernel import AnyKernel, Draws, Program, PyTree
from biomezoo.inference.predictive import log_densities, simulated_tables
from biomezoo.inference.run.chains import default_chains
from biomezoo.inference.run.driver import Driver, Finished
from biomezoo.inference.run.footprint import Footprint
from biomezoo.inference.run.forecast import Forecast
from biomezoo.inference.run.progress import announcer, progress_bar
from biomezoo.inference.run.resources import one_blas_thread
from biomezoo.inference.run.settings import FEWEST_DRAWS, RunRecord, Settings
from biomezoo.inference.sampled import Sampled
from biomezoo.inference.store.checkpoint import Checkpoint, Stored
from biomezoo.inference.store.claims import claimed_file
from biomezoo.inference.store.inputs import Inputs
from biomezoo.inference.validation import Validation

if TYPE_CHECKING:
    from biomezoo.inference.mcmc.numpyro_kernel import NumpyroKernel

_RECORDED_VERSIONS = "biomezoo", "jax", "numpyro", "blackjax", "numpy"


class Model[F: Sampled](ABC):
    """A model with its data and prior, ready to be fitted.

    Every model has these methods. For a model of your own, subclass this. Set `name`, `kernel`,
    `data`, `dims`, `coords` and `fit_class`, and define `describe`, `monitor`, `inputs` and
    `from_inputs`. The manual's "Adding a model" has a whole one.

    Attributes:
        name: The name on the command line and in saved fits.
        kernel: The Markov kernel that samples the posterior.
        data: The arrays that the kernel is given.
        dims: The dimensions, after chain and draw, of each recorded array of the posterior.
        coords: The labels along each of those dimensions.
        fit_class: The class of what `fit` returns.
        notes: What was done to the input, in sentences.
        options: The options that were given to a built-in model.

    Example:
        >>> from biomezoo import extend
        >>> model = bz.BNR(**bz.sim.example("bnr").inputs)
        >>> isinstance(model, extend.Model), model.name
        (True, 'bnr')
    """

    name: ClassVar[str]
    """The name in the registry, on the command line and in saved fits."""
    sampler_version: ClassVar[int] = 1
    """Raise it whenever a seed comes to give other draws. Older checkpoints then start again."""
    how_to_shrink: ClassVar[str] = (
        "Keep fewer taxa, with min_prevalence (--min-prevalence) or aggregate (--aggregate)."
    )
    """The advice for a fit that is too large for memory."""
    can_be_batched: ClassVar[bool] = True
    """Whether a study may move several replicates' chains together on a GPU."""
    default_warmup = 150
    default_max_draws = 20_000
    dims: ClassVar[dict[str, tuple[str, ...]]]
    """Dimensions, after chain and draw, of the recorded arrays that form the posterior."""

    fit_class: type[F]
    kernel: AnyKernel
    data: PyTree
    """The kernel's data: a pytree of arrays."""
    coords: dict[str, list[str]]
    notes: tuple[str, ...] = ()
    """What was done to the input, in sentences."""
    options: Mapping[str, Json] = MappingProxyType({})
    """The options that were given to a built-in model. Tables and files are only named."""

    @abstractmethod
    def describe(self) -> str:
        """Say what was read.

        Returns:
            One line, with the numbers of samples, taxa and the like.

        Example:
            >>> model = bz.sim.example_fit("bnr").model
            >>> model.describe()
            '30 samples, 5 nodes, ...'
        """

    @abstractmethod
    def monitor(self, draws: Draws, seed: int) -> list[Monitored]:
        """Pick the identified quantities that decide convergence.

        Args:
            draws: The recorded arrays by name, each starting with the axes (chain, draw).
            seed: For a model that monitors a random subset of its quantities.

        Returns:
            Groups of named quantities, with their draws.

        Example:
            >>> fit = bz.sim.example_fit("bnr")
            >>> fit.model.monitor(fit.draws, seed=0)[-1].names
            ['noise_sd']
        """

    @abstractmethod
    def inputs(self) -> Inputs:
        """Give everything that defines the posterior, in a form that can be stored.

        Returns:
            The data and the prior, as arrays and JSON.

        Example:
            >>> model = bz.sim.example_fit("bnr").model
            >>> model.inputs().groups["observed_data"]["y"].shape
            (30, 1)
        """

    @classmethod
    @abstractmethod
    def from_inputs(cls, inputs: Inputs) -> Self:
        """Make a model again from what was stored, as `biomezoo.load` does.

        Args:
            inputs: What the model's `inputs` gave.

        Returns:
            A model with the same posterior.

        Example:
            >>> model = bz.sim.example_fit("bnr").model
            >>> copy = bz.BNR.from_inputs(model.inputs())
        """

    def rough_footprint(self) -> Footprint | None:
        """Estimate a fit's memory from sizes alone, so that one too large is refused early.

        Define it if the model's `data` are slow to make. It must not be above the truth.

        Returns:
            The bytes of one draw, of one chain's state and of the data. By default None.

        Example:
            >>> model = bz.sim.example_fit("bnr").model
            >>> bytes_per_draw = model.rough_footprint().draw
        """
        return None

    def judge(self, draws: Draws, seed: int) -> Convergence:
        """Apply the convergence rule to the quantities of `monitor`.

        Args:
            draws: The recorded arrays by name, each starting with the axes (chain, draw).
            seed: For a model that monitors a random subset of its quantities.

        Returns:
            The verdict, with the worst R-hat and effective sample size, and any `problems`.

        Example:
            >>> fit = bz.sim.example_fit("bnr")
            >>> problems = fit.model.judge(fit.draws, seed=0).problems
        """
        return assess(self.monitor(draws, seed))

    def program(self) -> tuple[Program[PyTree], PyTree]:
        """Give the numpyro program that `fit(sampler="nuts")` samples.

        A model with discrete parameters has none, and raises an `InputError`.

        Returns:
            The program, and its data.

        Example:
            >>> model = bz.sim.example_fit("pibble").model
            >>> program, data = model.program()
        """
        raise InputError(f"{self.name} has discrete parameters, which NUTS cannot sample.")

    def approximation(self) -> tuple[AnyKernel, PyTree]:
        """Give the kernel that `fit(method="laplace")` runs.

        Only pibble and orthus have one. Other models raise an `InputError`.

        Returns:
            A kernel that draws from Laplace's approximation, and its data.

        Example:
            >>> counts = bz.sim.example("pibble").inputs["counts"]
            >>> kernel, data = bz.Pibble(counts).for_method("laplace").approximation()
        """
        raise InputError(f"Laplace's method is for pibble and orthus, not {self.name}.")

    def for_method(self, method: str) -> Self:
        """Give the model that `fit(method=...)` fits.

        Args:
            method: "exact" or "laplace".

        Returns:
            This model, or a simpler one if the method needs that.

        Example:
            >>> model = bz.sim.example_fit("bnr").model
            >>> model.for_method("exact") is model
            True
        """
        return self

    def validation(self) -> Validation[Self, F]:
        """Give what predictive checks, `compare` and `calibrate` need of this model.

        Returns:
            Its `Validation`. A model that defines none raises an `InputError`.

        Example:
            >>> model = bz.sim.example_fit("bnr").model
            >>> model.validation().observed.shape
            (30, 1)
        """
        raise InputError(
            f"{self.name} defines no validation(), so it cannot be checked, compared or calibrated."
        )

    @property
    def has_validation(self) -> bool:
        """Whether the model defines `validation`."""
        return type(self).validation is not Model.validation

    def prior_predictive_check(self, *, draws: int = 200, seed: int = 0) -> pd.DataFrame:
        """Compare statistics of the data with those of data sets drawn from the prior.

        Args:
            draws: The number of data sets.
            seed: The same seed gives the same data sets.

        Returns:
            A row for each `statistic` and `feature`: its `observed` value; its `mean`, `sd` and 95%
            interval (`lower`, `upper`) over the simulated data sets; and a two-sided `p_value`.

        Example:
            >>> model = bz.sim.example_fit("bnr").model
            >>> check = model.prior_predictive_check(draws=20)
        """
        return self._check(None, draws, seed)

    def simulate(self, fit: F | None = None, *, draws: int = 200, seed: int = 0) -> xr.Dataset:
        """Simulate data sets with this model's design, from the posterior or the prior.

        Args:
            fit: A fit of this model. Without one, parameters are drawn from the prior.
            draws: About how many data sets. Each comes from its own draw of the parameters.
            seed: The same seed gives the same data sets.

        Returns:
            The simulated tables, each with the dimensions chain and draw before its own.

        Example:
            >>> fit = bz.sim.example_fit("bnr")
            >>> fit.model.simulate(fit, draws=20)["y"].dims
            ('chain', 'draw', 'sample_id', 'response')
        """
        if draws < 1:
            raise InputError(f"draws must be at least 1, not {draws}.")
        fit = fit and self._own(fit)._with_fewer(draws)
        observed = self.inputs().groups["observed_data"]
        return simulated_tables(self.validation(), observed, fit, draws, seed).load()

    def log_predictive(self, fit: F, *, draws: int = 400) -> xr.DataArray:
        """Compute the log density of each sample, at draws from the posterior.

        A sample's latent variables are integrated out. Samples that depend on each other, such as
        one subject's, form one unit, which is named by its first id.

        Args:
            fit: A fit of this model.
            draws: About how many of its draws to use.

        Returns:
            An array with the dimensions chain, draw, and `sample_id` or `unit`.

        Example:
            >>> fit = bz.sim.example_fit("bnr")
            >>> fit.model.log_predictive(fit).dims
            ('chain', 'draw', 'sample_id')
        """
        return log_densities(self.validation(), self._own(fit)._with_fewer(draws)).load()

    def fit(
        self,
        *,
        seed: int = 0,
        chains: int | None = None,
        warmup: int | None = None,
        draws: int | None = None,
        max_draws: int | None = None,
        sampler: str = "gibbs",
        method: str = "exact",
        checkpoint: PathLike | None = None,
        resume: bool = False,
        overwrite: bool = False,
        progress: bool = True,
    ) -> F:
        """Sample the posterior.

        Args:
            seed: The same seed gives the same draws on the same device.
            chains: By default 4 on a CPU, one per core, and 64 short ones on each GPU.
            warmup: Tuning iterations per chain; the default depends on the model.
            draws: A fixed number of draws per chain. By default, run until converged.
            max_draws: Where to give up when running until converged. Usually 20,000.
            sampler: "gibbs" is the model's own kernel. "nuts" runs its numpyro program, as a
                slow cross-check.
            method: "laplace" is a fast approximation for exploring, for pibble and orthus.
            checkpoint: A file to keep the run's state in. It is left in place.
            resume: Go on from `checkpoint`, if that file exists. One from an older sampler is kept
                under another name, and the run starts again.
            overwrite: Start again even though `checkpoint` exists.
            progress: Show a progress bar in terminals and notebooks, and say anywhere about how
                long a fit of over a minute will take.

        Returns:
            The fit, whose methods give tables and whose `plot` gives figures. If it has not
            converged there is a `ConvergenceWarning`, and every table and figure says so.

        Example:
            >>> model = bz.BNR(**bz.sim.example("bnr").inputs)
            >>> fit = model.fit(seed=1, progress=False)
        """
        model = self.for_method(method)
        if warmup is None and method != "exact":
            warmup = 0
        elif warmup is None:
            warmup = 500 if sampler == "nuts" else self.default_warmup
        max_draws = self.default_max_draws if max_draws is None else max_draws
        path = _checked_checkpoint(checkpoint, resume, overwrite)
        if chains is None:
            chains = self._chains_in(path if resume else None) or default_chains(self.kernel)
        settings = Settings(seed, chains, warmup, draws, max_draws, sampler, method)
        with claimed_file(path) if path else nullcontext():
            fit = model._sample(settings, path, resume, progress)
        if not fit.converged:
            warnings.warn(str(fit.convergence), ConvergenceWarning, stacklevel=2)
        return fit

    def open_checkpoint(self, path: PathLike) -> F:
        """Open the draws in a checkpoint of this model as a fit, whichever sampler wrote them.

        `biomezoo.load` does this without the model, except for checkpoints from before 0.4.0.

        Args:
            path: The `checkpoint` file of a run of this model, with the same data and prior.

        Returns:
            A fit of the draws that had been made when the file was last written.

        Example:
            >>> model = bz.BNR(**bz.sim.example("bnr").inputs)
            >>> fit = model.fit(checkpoint="run.npz", draws=50)
            >>> so_far = model.open_checkpoint("run.npz")
        """
        stored = Stored(Path(path))
        model = self.for_method(stored.settings.method)
        if not stored.is_of(model.name, model.inputs()):
            raise InputError(
                f"{path}: comes from another model, data, formula or prior. The changelog says how "
                "to ask for an earlier release's defaults, such as zero_inflation=False."
            )
        return model.fit_in(stored)

    def fit_in(self, stored: Stored) -> F:
        """Make a fit from a checkpoint that is known to be of this model.

        `open_checkpoint` does the same, after checking that it is.

        Args:
            stored: The opened checkpoint.

        Returns:
            A fit of the checkpoint's draws.

        Example:
            >>> from pathlib import Path
            >>> from biomezoo.inference.store.checkpoint import Stored
            >>> model = bz.BNR(**bz.sim.example("bnr").inputs)
            >>> fit = model.fit(checkpoint="run.npz", draws=50)
            >>> so_far = model.fit_in(Stored(Path("run.npz")))
        """
        header, settings, run = stored.header, stored.settings, stored.run()
        if (draws := run.iteration - settings.warmup) < FEWEST_DRAWS:
            raise InputError(
                f"{stored.path}: holds {max(draws, 0)} draws after warm-up, too few for a fit."
            )
        kept = run.histories["draws"].draws() | run.histories["thinned"].draws()
        convergence = self.judge(kept, settings.seed)
        is_done = draws == settings.most_draws or (settings.draws is None and convergence.converged)
        finished = Finished(run, convergence, not is_done, header["device"])
        versions = header.get("versions", {})
        return self._fit_of(finished, settings, versions, header["sampler_version"])

    def numpyro_kernel(self) -> "NumpyroKernel":
        """Give this model's own kernel in a form that `numpyro.infer.MCMC` can run.

        Returns:
            A numpyro `MCMCKernel`. Run it inside `with jax.enable_x64(True)`.

        Example:
            >>> from numpyro.infer import MCMC
            >>> model = bz.sim.example_fit("bnr").model
            >>> mcmc = MCMC(model.numpyro_kernel(), num_warmup=100, num_samples=500)
        """
        from biomezoo.inference.mcmc.numpyro_kernel import NumpyroKernel

        return NumpyroKernel(self.kernel, self.data)

    def __repr__(self) -> str:
        return f"{self.name}: {self.describe()}"

    def _own(self, fit: F) -> F:
        if fit.model is not self and fit.model.inputs().digest() != self.inputs().digest():
            raise InputError("This fit is of another model, data or prior. Use fit.model.")
        return fit

    def _check(self, fit: F | None, draws: int, seed: int) -> pd.DataFrame:
        observed = self.inputs().groups["observed_data"]
        tables = {str(name): values.to_numpy() for name, values in observed.items()}
        return self.validation()._check(tables, fit, draws, seed)

    def _chains_in(self, checkpoint: Path | None) -> int | None:
        """A run that goes on keeps its number, whatever this device's default."""
        if checkpoint is None or not checkpoint.exists():
            return None
        stored = Stored(checkpoint)
        goes_on = stored.header["sampler_version"] == self.sampler_version
        return stored.settings.chains if goes_on else None

    def _sample(self, settings: Settings, path: Path | None, resume: bool, progress: bool) -> F:
        forecast = Forecast(settings, announcer(progress))
        if rough := self.rough_footprint():
            rough.require_room(settings, self.how_to_shrink)
        # Chains already fill the cores; BLAS threads would only spin.
        with one_blas_thread(), progress_bar(progress) as show_progress:
            show_progress("preparing", 0)
            kernel, data = self._kernel_for(settings)
            checkpoint = None
            if path:
                origin = self.name, self.sampler_version, settings, self.inputs(), _versions()
                checkpoint = Checkpoint(path, *origin)
            finished = Driver(
                kernel, data, settings, self.judge, show_progress, forecast, checkpoint
            ).sample(resume, self.how_to_shrink)
        return self._fit_of(finished, settings, dict(_versions()), self.sampler_version)

    def _fit_of(
        self, finished: Finished, settings: Settings, versions: dict[str, str], sampler_version: int
    ) -> F:
        run, convergence = finished.run, finished.convergence
        record = RunRecord(
            draws=run.iteration - settings.warmup,
            stride=run.histories["draws"].stride,
            thinned_stride=run.histories["thinned"].stride,
            seconds=run.seconds,
            cpu_seconds=run.cpu_seconds,
            interrupted=finished.interrupted,
            device=finished.device,
            versions=versions,
            sampler_version=sampler_version,
        )
        kept = {group: history.draws() for group, history in run.histories.items()}
        return self.fit_class(self, settings, record, convergence, **kept)

    def _kernel_for(self, settings: Settings) -> tuple[AnyKernel, PyTree]:
        if settings.method != "exact":
            return self.approximation()
        if settings.sampler == "gibbs":
            return self.kernel, self.data
        from biomezoo.inference.mcmc.nuts import nuts_kernel

        program, data = self.program()
        return nuts_kernel(program), data


@cache
def _versions() -> dict[str, str]:
    return {package: version(package) for package in _RECORDED_VERSIONS}


def _checked_checkpoint(checkpoint: PathLike | None, resume: bool, overwrite: bool) -> Path | None:
    if checkpoint is None:
        if resume:
            raise InputError("resume=True needs the checkpoint= file to resume from.")
        return None
    if Path(checkpoint).exists() and not (resume or overwrite):
        raise InputError(f"{checkpoint}: already exists. Pass resume=True or overwrite=True.")
    return Path(checkpoint)
