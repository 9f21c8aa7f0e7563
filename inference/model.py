"""The base of every model: what it must provide, and the `fit` that it gets in return."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

from biomezoo.data.errors import InputError, keywords_of, require_known
from biomezoo.data.files import PathLike
from biomezoo.inference.chains import default_chains
from biomezoo.inference.checkpoint import stored_chains
from biomezoo.inference.convergence import ConvergenceWarning, Monitored, assess
from biomezoo.inference.driver import Driver
from biomezoo.inference.fit import Fit
from biomezoo.inference.inputs import Inputs
from biomezoo.inference.kernel import Draws, Kernel, Program
from biomezoo.inference.progress import progress_bar
from biomezoo.inference.resources import one_blas_thread
from biomezoo.inference.settings import RunRecord, Settings
from biomezoo.inference.validation import Validation

if TYPE_CHECKING:
    from biomezoo.inference.numpyro_kernel import NumpyroKernel

_RECORDED_VERSIONS = "biomezoo", "jax", "numpyro", "blackjax", "numpy"


class Model[F: Fit](ABC):
    name: ClassVar[str]
    """The name in the registry, on the command line and in saved fits."""
    default_warmup = 150
    default_max_draws = 20_000
    dims: ClassVar[dict[str, tuple[str, ...]]]
    """Dimensions, after chain and draw, of the recorded arrays that form the posterior."""

    fit_class: type[F]
    kernel: Kernel
    data: Any
    """The kernel's data: a pytree of arrays."""
    coords: dict[str, list[str]]
    notes: tuple[str, ...] = ()
    """What was done to the input, in sentences."""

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

    def program(self) -> tuple[Program, Any]:
        """The numpyro program and its data, if NUTS can sample it."""
        raise InputError(f"{self.name} has discrete parameters, which NUTS cannot sample.")

    def approximation(self) -> tuple[Kernel, Any]:
        """A kernel that draws from Laplace's approximation, and its data."""
        raise InputError(f"Laplace's method is for pibble and orthus, not {self.name}.")

    def for_method(self, method: str) -> Self:
        """The model that `fit(method=...)` fits."""
        return self

    def validation(self) -> Validation:
        """What `compare` and `calibrate` need."""
        raise InputError(
            f"{self.name} defines no validation(), so it cannot be compared or calibrated."
        )

    @classmethod
    def of(cls, *parts: Any) -> Self:
        """A model from parts that are already checked: the arguments of its `_set`."""
        model = cls.__new__(cls)
        model._set(*parts)  # type: ignore[attr-defined]
        return model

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
            resume: Go on from `checkpoint`, if that file exists.
            overwrite: Start again even though `checkpoint` exists.
            progress: Show a progress bar in terminals and notebooks.
        """
        model = self.for_method(method)
        if warmup is None and method != "exact":
            warmup = 0
        if warmup is None:
            warmup = 500 if sampler == "nuts" else self.default_warmup
        max_draws = self.default_max_draws if max_draws is None else max_draws
        path = _checked_checkpoint(checkpoint, resume, overwrite)
        if chains is None:
            chains = (
                stored_chains(path)
                if resume and path and path.exists()
                else default_chains(self.kernel)
            )
        settings = Settings(seed, chains, warmup, draws, max_draws, sampler, method)
        # Chains already fill the cores; BLAS threads would only spin.
        with one_blas_thread(), progress_bar(progress) as show_progress:
            show_progress("preparing", 0)
            kernel, data = model._kernel_for(settings)
            sampled = Driver(
                kernel,
                data,
                settings,
                lambda kept: assess(model.monitor(kept, settings.seed)),
                show_progress,
                path,
                model._identity(settings) if path else {},
            ).sample(resume)
        run, histories = sampled.run, sampled.run.histories
        record = RunRecord(
            draws=run.iteration - settings.warmup,
            stride=histories["draws"].stride,
            thinned_stride=histories["thinned"].stride,
            interrupted=sampled.interrupted,
            seconds=run.seconds,
            cpu_seconds=run.cpu_seconds,
            device=sampled.device,
            versions={package: version(package) for package in _RECORDED_VERSIONS},
        )
        if not sampled.convergence.converged:
            warnings.warn(str(sampled.convergence), ConvergenceWarning, stacklevel=2)
        kept = {group: history.draws() for group, history in histories.items()}
        return self.fit_class(model, settings, record, sampled.convergence, **kept)

    def numpyro_kernel(self) -> "NumpyroKernel":
        """This model's own kernel, for `numpyro.infer.MCMC`."""
        from biomezoo.inference.numpyro_kernel import NumpyroKernel

        return NumpyroKernel(self.kernel, self.data)

    def __repr__(self) -> str:
        return f"{self.name}: {self.describe()}"

    def _require_keywords(self, given: Iterable[str]) -> None:
        known = keywords_of(type(self))
        for name in given:
            require_known(name, known, f"an option of {self.name}")

    def _kernel_for(self, settings: Settings) -> tuple[Kernel, Any]:
        if settings.method != "exact":
            return self.approximation()
        if settings.sampler == "gibbs":
            return self.kernel, self.data
        from biomezoo.inference.nuts import nuts_kernel

        program, data = self.program()
        return nuts_kernel(program), data

    def _identity(self, settings: Settings) -> dict[str, Any]:
        return {
            "model": self.name,
            "method": None if settings.method == "exact" else settings.method,
            "data, formula or prior": self.inputs().digest(),
            "whether draws is fixed": settings.draws is not None,
        } | {name: getattr(settings, name) for name in ("seed", "chains", "warmup", "sampler")}


def _checked_checkpoint(checkpoint: PathLike | None, resume: bool, overwrite: bool) -> Path | None:
    if checkpoint is None:
        if resume:
            raise InputError("resume=True needs the checkpoint= file to resume from.")
        return None
    if Path(checkpoint).exists() and not (resume or overwrite):
        raise InputError(f"{checkpoint}: already exists. Pass resume=True or overwrite=True.")
    return Path(checkpoint)
