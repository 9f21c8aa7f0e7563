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
    name: ClassVar[str]
    """The name in the registry, on the command line and in saved fits."""
    sampler_version: ClassVar[int] = 1
    """Raise it whenever a seed comes to give other draws. Older checkpoints then start again."""
    how_to_shrink: ClassVar[str] = (
        "Keep fewer taxa, with min_prevalence (--min-prevalence) or aggregate (--aggregate)."
    )
    """The advice for a fit that is too large for memory."""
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
        """The sizes that were read, in one line."""

    @abstractmethod
    def monitor(self, draws: Draws, seed: int) -> list[Monitored]:
        """The identified quantities that decide convergence."""

    @abstractmethod
    def inputs(self) -> Inputs: ...

    @classmethod
    @abstractmethod
    def from_inputs(cls, inputs: Inputs) -> Self: ...

    def rough_footprint(self) -> Footprint | None:
        """From sizes alone, and not above the truth: for a model whose `data` are slow to make."""
        return None

    def judge(self, draws: Draws, seed: int) -> Convergence:
        return assess(self.monitor(draws, seed))

    def program(self) -> tuple[Program[PyTree], PyTree]:
        """The numpyro program and its data, if NUTS can sample it."""
        raise InputError(f"{self.name} has discrete parameters, which NUTS cannot sample.")

    def approximation(self) -> tuple[AnyKernel, PyTree]:
        """A kernel that draws from Laplace's approximation, and its data."""
        raise InputError(f"Laplace's method is for pibble and orthus, not {self.name}.")

    def for_method(self, method: str) -> Self:
        """The model that `fit(method=...)` fits."""
        return self

    def validation(self) -> Validation:
        """What predictive checks, `compare` and `calibrate` need."""
        raise InputError(
            f"{self.name} defines no validation(), so it cannot be checked, compared or calibrated."
        )

    @property
    def has_validation(self) -> bool:
        """Whether the model defines `validation`."""
        return type(self).validation is not Model.validation

    def prior_predictive_check(self, *, draws: int = 200, seed: int = 0) -> pd.DataFrame:
        """As a fit's `predictive_check`, for data sets drawn from the prior."""
        return self._check(None, draws, seed)

    def simulate(self, fit: F | None = None, *, draws: int = 200, seed: int = 0) -> xr.Dataset:
        """Data sets of this design, one for each of about `draws` draws of `fit` or of the prior."""
        fit = fit and fit._with_fewer(draws)
        observed = self.inputs().groups["observed_data"]
        return simulated_tables(self.validation(), observed, fit, draws, seed).load()

    def log_predictive(self, fit: F, *, draws: int = 400) -> xr.DataArray:
        """The log density of each sample, or each subject's samples, at about `draws` draws."""
        return log_densities(self.validation(), fit._with_fewer(draws)).load()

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
        """
        model = self.for_method(method)
        if warmup is None and method != "exact":
            warmup = 0
        if warmup is None:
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
        """The draws in a checkpoint of this model as a fit, whichever sampler wrote them.

        `biomezoo.load` does this without the model, except for checkpoints from before 0.4.0.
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
        """`stored` must be a checkpoint of this model."""
        header, settings, run = stored.header, stored.settings, stored.run()
        if (draws := run.iteration - settings.warmup) < FEWEST_DRAWS:
            raise InputError(
                f"{stored.path}: holds {max(draws, 0)} draws after warm-up, too few for a fit."
            )
        kept = run.histories["draws"].draws() | run.histories["thinned"].draws()
        convergence = self.judge(kept, settings.seed)
        is_done = draws == settings.most_draws or (settings.draws is None and convergence.converged)
        finished = Finished(run, convergence, not is_done, header["device"])
        return self._fit_of(
            finished, settings, header.get("versions", {}), header["sampler_version"]
        )

    def numpyro_kernel(self) -> "NumpyroKernel":
        """This model's own kernel, for `numpyro.infer.MCMC`."""
        from biomezoo.inference.mcmc.numpyro_kernel import NumpyroKernel

        return NumpyroKernel(self.kernel, self.data)

    def __repr__(self) -> str:
        return f"{self.name}: {self.describe()}"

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
                kernel,
                data,
                settings,
                lambda kept: self.judge(kept, settings.seed),
                show_progress,
                forecast,
                checkpoint,
                self.how_to_shrink,
            ).sample(resume)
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
