"""The parts of `accuracy.py` that have no peer: known signs, shuffles, absences and means."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from abundance_peers import FDR
from known_effects import read
from scipy import stats

import biomezoo as bz

type Rows = Iterator[dict[str, Any]]

_GENERA = "Bifidobacterium", "Bacteroides", "Eggerthella", "Intestinibacter"
_OTHER_SHUFFLES = 10  # One for every so many of pibble's.


class Run(NamedTuple):
    data: Path
    fitted: Callable[[str, Any], Any]
    """(a name, a model) -> its default fit."""
    shuffles: int

    def tables(self, name: str) -> tuple[pd.DataFrame, pd.DataFrame]:
        counts = read(self.data / name, "counts")
        return counts, read(self.data / name, "metadata").loc[counts.index]


def two_arm_model(name: str, counts: pd.DataFrame, is_treated: np.ndarray, **options: Any) -> Any:
    """Orthus's feature and mediation's mediator are noise."""
    noise = np.random.default_rng(0).normal(size=len(counts))
    arms = np.where(is_treated, "treated", "control")
    metadata = pd.DataFrame({"group": arms, "noise": noise}, counts.index)
    if name == "mediation":
        return bz.LNMMediation(
            counts, metadata=metadata, treatment="group", mediators="noise", **options
        )
    options |= {"gaussian": metadata[["noise"]]} if name == "orthus" else {}
    model = {"pibble": bz.Pibble, "orthus": bz.Orthus, "micore": bz.MiCoRe}[name]
    return model(counts, metadata=metadata, formula="~ group", **options)


def of_arm(table: pd.DataFrame) -> pd.DataFrame:
    return table.query("term == 'group[T.treated]' and feature != 'noise'").set_index("feature")


def arm_effects(fit: Any) -> pd.DataFrame:
    if fit.model.name == "mediation":
        return fit.effects("abundance", fdr=FDR).query("effect == 'direct'").set_index("taxon")
    return of_arm(fit.coefficients(fdr=FDR))


def load(run: Run) -> Rows:
    """Crohn's disease: the genera that fall by Wilcoxon's test on proportion times measured load"""
    counts, metadata = run.tables("crohns_load")
    cells = counts.div(counts.sum(axis=1), axis=0).mul(metadata["load"], axis=0)
    is_ill = metadata["status"] == "CD"
    falling = counts.columns[stats.mannwhitneyu(cells[is_ill], cells[~is_ill]).pvalue < 0.05]
    for column in (None, "load"):
        model = bz.Pibble(
            counts,
            metadata=metadata,
            formula="~ status",
            reference_level={"status": "Control"},
            load=column,
        )
        fit = run.fitted(f"crohns_load-{column}", model)
        table = fit.coefficients(fdr=FDR).query("selected").set_index("feature")
        signs, change = np.sign(table["mean"]).reindex(falling), fit.load_changes().iloc[0]
        yield {
            "load": change["source"],
            "change in log load": f"{change['mean']:.2f} ± {change['sd']:.2f}",
            "found falling": f"{np.sum(signs < 0)} of {len(falling)}",
            "found rising": np.sum(signs > 0),
            "converged": fit.converged,
        }


def infants(run: Run) -> Rows:
    """Infants: 12 months against 2, and predicted mean proportions against the observed ones"""
    counts, metadata = run.tables("infants")
    formula = "~ C(months) + diet"
    model = bz.Pibble(
        counts, metadata=metadata, formula=formula, group="subject", min_prevalence=0.1
    )
    fit = run.fitted("infants", model)
    counts = fit.model.community.counts
    change = fit.contrast({"months": 12}, {"months": 2}, fdr=FDR).set_index("feature")
    cells = counts.div(counts.sum(axis=1), axis=0).groupby([metadata["months"], metadata["diet"]])
    observed, errors = cells.mean(), cells.sem()
    predicted = fit.predict(observed.index.to_frame(index=False), "proportions")
    means = pd.DataFrame(
        predicted["mean"].to_numpy().reshape(observed.shape), observed.index, counts.columns
    )
    for genus in _GENERA:
        (taxon,) = (x for x in counts if x.endswith(f"g__{genus}"))
        gaps = (means - observed)[taxon].abs()
        yield {
            "genus": genus,
            "fold change": "{fold_change:.2f} ({fold_lower:.2f} to {fold_upper:.2f})".format(
                **change.loc[taxon]
            ),
            "selected": change.loc[taxon, "selected"],
            "largest gap in a mean, by age and diet": gaps.max(),
            "in standard errors, median": (gaps / errors[taxon]).median(),
            "converged": fit.converged,
        }


def _with_labels(metadata: pd.DataFrame, seed: int) -> pd.DataFrame:
    return metadata.assign(label=np.random.default_rng(seed).permutation(len(metadata)) % 2)


def _tally(title: str, runs: list[tuple[dict[str, pd.DataFrame], bool]]) -> Rows:
    for name in runs[0][0]:
        found = np.array([tables[name]["selected"].sum() for tables, _ in runs])
        yield {
            "data": title,
            "table": name,
            "runs with a finding": f"{np.count_nonzero(found)} of {len(runs)}",
            "most findings": found.max(),
            "converged": sum(converged for _, converged in runs),
        }


def shuffled(run: Run) -> Rows:
    """Pibble on random labels. Each run has 60 samples and 25 taxa of one of four tables"""
    strong = {
        "crohns_load": "status",
        "vaginosis": "vaginosis",
        "infants": "months",
        "colorectal": "study",
    }
    tables = {name: run.tables(name) for name in strong}
    for is_adjusted in (False, True):
        runs = []
        for seed in range(run.shuffles):
            name = list(strong)[seed % len(strong)]
            counts, metadata = tables[name]
            chosen = bz.sim.thinning(counts, 60, 25, affected=0, seed=seed).inputs
            values = metadata.loc[chosen["counts"].index, strong[name]]
            labels = chosen["metadata"].assign(strong=values == values.mode()[0])
            model = bz.Pibble(
                chosen["counts"], metadata=labels, formula="~ group" + " + strong" * is_adjusted
            )
            fit = run.fitted(f"shuffled-{is_adjusted}-{seed}", model)
            found = {
                x: of_arm(getattr(fit, x)(fdr=FDR)) for x in ("coefficients", "prevalence_effects")
            }
            runs.append((found, fit.converged))
        yield from _tally("beside a strong covariate" if is_adjusted else "alone", runs)


def shuffled_others(run: Run) -> Rows:
    """The other models' tables, on random labels or a shuffled response"""
    crohns, status = run.tables("crohns_load")
    crohns, soil = crohns.iloc[:, :15], read(run.data / "soil", "response")

    def micore(seed: int) -> tuple[Any, Callable[[Any], dict[str, pd.DataFrame]]]:
        model = bz.MiCoRe(crohns, metadata=_with_labels(status, seed), formula="~ label + status")
        names = "correlation_changes", "coefficients"
        return model, lambda fit: {
            x: getattr(fit, x)(fdr=FDR).query("term == 'label'") for x in names
        }

    def mediation(seed: int) -> tuple[Any, Callable[[Any], dict[str, pd.DataFrame]]]:
        metadata = _with_labels(status, seed).assign(log_load=np.log(status["load"]))
        model = bz.LNMMediation(crohns, metadata=metadata, treatment="label", mediators="log_load")
        return model, lambda fit: {
            ", ".join(key): x
            for key, x in fit.effects(fdr=FDR)
            .query("mediator == 'all'")
            .groupby(["effect", "scale"])
        }

    def bnr(seed: int) -> tuple[Any, Callable[[Any], dict[str, pd.DataFrame]]]:
        response = soil.sample(frac=1, random_state=seed).set_axis(soil.index)
        model = bz.BNR(run.data / "soil" / "edges.csv", response)
        return model, lambda fit: {"nodes": fit.nodes(fdr=FDR), "edges": fit.edges(fdr=FDR)}

    for make in (micore, mediation, bnr):
        runs = []
        for seed in range(max(run.shuffles // _OTHER_SHUFFLES, 1)):
            model, tables_of = make(seed)
            fit = run.fitted(f"shuffled-{make.__name__}-{seed}", model)
            runs.append((tables_of(fit), fit.converged))
        yield from _tally(make.__name__, runs)


def absent(run: Run) -> Rows:
    """Taxa taken out of one arm of the Crohn's biopsies, where nothing else differs"""
    counts = run.tables("crohns")[0]
    for model in ("pibble", "orthus", "micore", "mediation"):
        for removed in (1, 2):
            study = bz.sim.thinning(
                counts, 60, 25, affected=0, lost=removed / 25, loss=1, seed=removed
            )
            is_treated = study.inputs["metadata"]["group"].to_numpy() == "treated"
            fit = run.fitted(
                f"absent-{model}-{removed}",
                two_arm_model(model, study.inputs["counts"], is_treated),
            )
            selected = arm_effects(fit)["selected"].to_numpy()
            is_removed = study.truth["coefficients"]["truth"].to_numpy() != 0
            yield {
                "model": model,
                "removed taxa selected": f"{selected[is_removed].sum()} of {removed}",
                "others selected": selected[~is_removed].sum(),
                "converged": fit.converged,
            }


def zinq(run: Run) -> Rows:
    """Mediation in ten graphical ZINQ trials of 300 subjects, from the mindfulness study"""
    counts, metadata = run.tables("mindfulness")
    mediators = "sleep_disturbance,fatigue,cold_cereal,fruit"
    pilot = bz.sim.ZINQ.of(
        counts,
        metadata=metadata,
        treatment="treatment",
        mediators=mediators,
        formula="~ C(timepoint)",
    )
    scores, converged = [], 0
    for seed in range(100, 110):
        trial = pilot.simulate(300, effect=2, slope=2, shift=2, seed=seed)
        fit = run.fitted(f"zinq-{seed}", bz.LNMMediation(**trial.inputs, **trial.options))
        scores.append(bz.sim.score(fit, trial, FDR).query("threshold.isna()"))
        converged += fit.converged
    means = pd.concat(scores).pivot_table("value", "quantity", "metric")
    wanted = means[["coverage", "power", "false_sign_rate"]].assign(converged=converged)
    yield from wanted.reset_index().to_dict("records")


SECTIONS = {x.__name__: x for x in (load, infants, absent, zinq, shuffled, shuffled_others)}
