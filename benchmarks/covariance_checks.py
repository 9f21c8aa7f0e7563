"""The parts of `accuracy.py` about covariances: prediction, shuffles and implanted pairs."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from abundance_peers import FDR
from known_effects import read
from real_data_checks import Rows, Run
from scipy import stats
from skbio.stats.ordination import mmvec
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import RidgeCV

import biomezoo as bz

_FEW = 60
_PAIRS = 5
_SHUFFLES_PER_RUN = 5  # One of these for every so many of pibble's.
_IMPLANTS_PER_RUN = 20


def paired_tables(run: Run) -> Iterator[tuple[str, pd.DataFrame, pd.DataFrame, np.ndarray]]:
    """Counts, standardised log metabolites, and three folds that keep each person together."""
    counts, measured = (read(run.data / "paired/prediction", x) for x in ("counts", "gaussian"))
    yield "adults", counts, measured, np.arange(len(counts)) % 3
    counts, metadata = run.tables("infants")
    logs = np.log(_concentrations(run).loc[counts.index])
    folds = pd.factorize(metadata["subject"])[0] % 3
    yield "infants", counts.loc[:, (counts > 0).mean() >= 0.1], standardised(logs), folds


def _concentrations(run: Run) -> pd.DataFrame:
    """The infants' well detected metabolites, with zeros filled in so that tools can be scored."""
    raw = read(run.data / "infants", "metabolites")
    raw = raw.loc[:, (raw > 0).mean() >= 0.8]
    return raw.where(raw > 0, raw[raw > 0].min() / 2, axis=1)


def by_mmvec(counts: pd.DataFrame, raw: pd.DataFrame, used: pd.Index) -> pd.DataFrame:
    """Changes from the training mean, in sds of the logs. It predicts only the composition."""
    counts = counts.loc[:, counts.loc[used].any()]
    logs = np.log(mmvec(counts.loc[used], raw.loc[used], seed=0).predict(counts))
    return (logs - logs.loc[used].mean()) / np.log(raw).std()


def standardised(table: pd.DataFrame) -> pd.DataFrame:
    return (table - table.mean()) / table.std()


def clr_of(counts: pd.DataFrame) -> pd.DataFrame:
    logs = np.log(counts + 0.5)
    return logs.sub(logs.mean(axis=1), axis=0)


def prediction(run: Run) -> Rows:
    """Held-out R² of metabolites from genera, in three folds"""
    others = {
        "ridge": RidgeCV(np.geomspace(1, 1e5, 30)),
        "forest": RandomForestRegressor(200, max_features=0.33, min_samples_leaf=3, random_state=0),
    }
    for name, counts, measured, folds in paired_tables(run):
        clr = clr_of(counts)
        for most in (None, _FEW):
            errors: dict[str, float] = defaultdict(float)
            covered, converged = [], 0
            for fold in range(3):
                used, held = counts.index[folds != fold][:most], counts.index[folds == fold]
                training, truth = measured.loc[used], measured.loc[held].to_numpy()
                model = bz.Orthus(counts.loc[used], training)
                fit = run.fitted(f"prediction-{name}-{most}-{fold}", model)
                table = fit.predict_gaussian(counts.loc[held])
                predicted = {
                    x: tool.fit(clr.loc[used], training).predict(clr.loc[held])
                    for x, tool in others.items()
                }
                predicted["orthus"] = table["mean"].to_numpy().reshape(truth.shape)
                if name == "infants":  # The adults' metabolites are signed, and no composition.
                    changes = by_mmvec(counts, _concentrations(run), used).loc[held]
                    predicted["mmvec"] = (changes + training.mean()).to_numpy()
                for x, values in (predicted | {"mean": training.mean().to_numpy()}).items():
                    errors[x] += np.sum((truth - values) ** 2)
                covered.append(pd.Series(truth.ravel()).between(table["lower"], table["upper"]))
                converged += fit.converged
            total = errors.pop("mean")
            yield {
                "data": name,
                "training samples": len(used),
                "mmvec": np.nan,
                **{x: 1 - error / total for x, error in errors.items()},
                "95% intervals cover": pd.concat(covered).mean(),
                "converged": converged,
            }


def _shuffled(measured: pd.DataFrame, seed: int) -> pd.DataFrame:
    return measured.sample(frac=1, random_state=seed).set_axis(measured.index)


def shuffled_tables(run: Run) -> Rows:
    """Orthus with the metabolites' rows shuffled: runs with a finding"""
    for name, counts, measured, _ in paired_tables(run):
        found = []
        for seed in range(max(run.shuffles // _SHUFFLES_PER_RUN, 1)):
            fit = run.fitted(
                f"shuffled-{name}-{seed}", bz.Orthus(counts, _shuffled(measured, seed))
            )
            components = fit.canonical_correlations(draws=50)
            found.append(
                {
                    "runs": 1,
                    "pairs": fit.cross_correlations(fdr=FDR)["selected"].any(),
                    "components": components["selected"].any(),
                    "components above chance": (components["lower"] > components["chance"]).any(),
                    "converged": fit.converged,
                }
            )
        yield {"data": name, **pd.DataFrame(found).sum()}


def _by_benjamini_hochberg(p_values: np.ndarray) -> np.ndarray:
    adjusted = stats.false_discovery_control(np.nan_to_num(p_values.ravel(), nan=1))
    return adjusted.reshape(p_values.shape) <= FDR


def _spearman_inputs(counts: pd.DataFrame) -> dict[str, pd.DataFrame]:
    return {"Spearman, CLR": clr_of(counts), "proportions": counts.div(counts.sum(axis=1), axis=0)}


def _scores(title: dict[str, Any], runs: list[tuple[dict, np.ndarray, np.ndarray]]) -> dict:
    """Each run has the tools' selections, the implanted pairs, and the pairs known to be null."""
    row = title | {"implanted": sum(true.sum() for _, true, _ in runs)}
    for tool in runs[0][0]:
        right, wrong = np.sum([[x[tool][y].sum(), x[tool][z].sum()] for x, y, z in runs], axis=0)
        row[tool] = f"{right} / {wrong}"
    return row


def cross_pairs(run: Run) -> Rows:
    """Shuffled metabolites, five of which gain a correlation of 0.3 with one genus each"""
    for name, counts, measured, _ in paired_tables(run):
        runs, taxa = [], counts.shape[1]
        for seed in range(100, 100 + max(run.shuffles // _IMPLANTS_PER_RUN, 1)):
            generator, values = np.random.default_rng(seed), _shuffled(measured, seed)
            drivers, driven = (
                generator.choice(x.shape[1], _PAIRS, False) for x in (counts, values)
            )
            signal = standardised(clr_of(counts)).iloc[:, drivers].to_numpy()
            values.iloc[:, driven] = 0.3 * signal + 0.91**0.5 * values.iloc[:, driven]
            is_true, is_null = np.zeros((2, taxa, values.shape[1]), bool)
            # The other genera are correlated with the driver, and so with the driven metabolite.
            is_true[drivers, driven], is_null[:], is_null[:, driven] = True, True, False
            fit = run.fitted(f"cross-{name}-{seed}", bz.Orthus(counts, values))
            selected = fit.cross_correlations(fdr=FDR)["selected"].to_numpy()
            found = {"ours": selected.reshape(is_true.shape)} | {
                tool: _by_benjamini_hochberg(stats.spearmanr(x, values).pvalue[:taxa, taxa:])
                for tool, x in _spearman_inputs(counts).items()
            }
            runs.append((found, is_true, is_null))
        yield _scores({"data": name}, runs)


def _with_pairs(
    counts: pd.DataFrame, correlations: np.ndarray, seed: int
) -> tuple[pd.DataFrame, np.ndarray]:
    """Each of 25 taxa's proportions in a new order, in which five pairs have these correlations."""
    generator, depths = np.random.default_rng(seed), counts.sum(axis=1).to_numpy()
    common = (counts > 0).mean().nlargest(25).index
    shares = np.sort(counts[common].to_numpy() / depths[:, None], axis=0)
    normal, is_true = generator.normal(size=shares.shape), np.zeros((len(common),) * 2, bool)
    for a, b in generator.choice(len(common), (_PAIRS, 2), False):
        normal[:, b] = correlations * normal[:, a] + np.sqrt(1 - correlations**2) * normal[:, b]
        is_true[a, b] = is_true[b, a] = True
    shares = np.take_along_axis(shares, normal.argsort(axis=0).argsort(axis=0), axis=0)
    made = generator.multinomial(depths, shares / shares.sum(axis=1, keepdims=True))
    return pd.DataFrame(made, counts.index, common), is_true[np.triu_indices(len(common), 1)]


def taxon_pairs(run: Run) -> Rows:
    """Independently shuffled genera, five pairs of which are correlated, or become so in one arm"""
    for name, table, _, _ in paired_tables(run):
        is_treated, pairs = np.arange(len(table)) % 2 > 0, np.triu_indices(25, 1)
        metadata = pd.DataFrame({"group": np.where(is_treated, "treated", "control")}, table.index)
        steady, changing = [], []
        for seed in range(200, 200 + max(run.shuffles // _IMPLANTS_PER_RUN, 1)):
            counts, is_true = _with_pairs(table, np.full(len(table), 0.35), seed)
            fit = run.fitted(f"pairs-{name}-{seed}", bz.Pibble(counts))
            found = {"ours": fit.correlations(fdr=FDR)["selected"].to_numpy()} | {
                tool: _by_benjamini_hochberg(stats.spearmanr(x).pvalue[pairs])
                for tool, x in _spearman_inputs(counts).items()
            }
            steady.append((found, is_true, ~is_true))

            counts, is_true = _with_pairs(table, 0.6 * is_treated, seed)
            model = bz.MiCoRe(counts, metadata=metadata, formula="~ group")
            fit = run.fitted(f"changes-{name}-{seed}", model)
            found = {"ours": fit.correlation_changes(fdr=FDR)["selected"].to_numpy()}
            for tool, x in _spearman_inputs(counts).items():
                arms = [
                    np.arctanh(y.corr("spearman").to_numpy()[pairs])
                    for _, y in x.groupby(is_treated)
                ]
                z = (arms[1] - arms[0]) / np.sqrt(2 * 1.06 / (len(table) / 2 - 3))
                found[tool] = _by_benjamini_hochberg(2 * stats.norm.sf(np.abs(z)))
            changing.append((found, is_true, ~is_true))
        yield _scores({"data": name, "table": "pibble's correlations, of 0.35"}, steady)
        yield _scores({"data": name, "table": "MiCoRe's changes, of 0.6"}, changing)


SECTIONS = {x.__name__: x for x in (prediction, shuffled_tables, cross_pairs, taxon_pairs)}
