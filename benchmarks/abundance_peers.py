"""Other tools' findings in a study of two arms: the sign of each taxon that they select, or 0.

LinDA needs R with MicrobiomeStat (conda-forge's r-microbiomestat). MaAsLin 3 needs the folder of
its source, and the R packages that it imports. All run with their defaults, at a rate of 0.1.
"""

import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

FDR = 0.1
_READ = """
given <- commandArgs(TRUE); setwd(given[1]); set.seed(1)
counts <- read.csv("counts.csv", row.names = 1); meta <- read.csv("metadata.csv", row.names = 1)
"""
_LINDA = """
fit <- MicrobiomeStat::linda(t(counts), meta, "~group", verbose = FALSE)$output$group
write.csv(data.frame(taxon = rownames(fit), table = "coefficients", estimate = fit$log2FoldChange,
                     q = fit$padj), "found.csv")
"""
_MAASLIN = """
library(dplyr); for (file in list.files(file.path(given[2], "R"), full.names = TRUE)) source(file)
fit <- maaslin3(counts, meta, "out", fixed_effects = "group", plot_summary_plot = FALSE,
                plot_associations = FALSE, verbosity = "ERROR")
rows <- function(x, table) data.frame(taxon = x$feature, table = table,
  estimate = x$coef - if (table == "coefficients") median(x$coef, na.rm = TRUE) else 0,
  q = ifelse(is.na(x$error), x$qval_individual, NA))
write.csv(rbind(rows(fit$fit_data_abundance$results, "coefficients"),
                rows(fit$fit_data_prevalence$results, "prevalence_effects")), "found.csv")
"""


@cache
def has_linda() -> bool:
    command = ["Rscript", "-e", "library(MicrobiomeStat)"]
    return (
        bool(shutil.which("Rscript"))
        and not subprocess.run(command, capture_output=True).returncode
    )


def wilcoxon(counts: pd.DataFrame, is_treated: np.ndarray) -> pd.DataFrame:
    """On proportions, with Benjamini and Hochberg's adjustment."""
    shares = counts.div(counts.sum(axis=1), axis=0)
    test = stats.mannwhitneyu(shares[is_treated], shares[~is_treated])
    is_found = stats.false_discovery_control(np.nan_to_num(test.pvalue, nan=1)) <= FDR
    signs = np.sign(test.statistic - is_treated.sum() * (~is_treated).sum() / 2)
    return pd.DataFrame({"coefficients": signs * is_found}, counts.columns)


def linda(counts: pd.DataFrame, is_treated: np.ndarray) -> pd.DataFrame:
    return _in_r(_LINDA, counts, is_treated)


def maaslin(folder: Path, counts: pd.DataFrame, is_treated: np.ndarray) -> pd.DataFrame:
    """A taxon counts as changed if either of its two models says so."""
    signs = _in_r(_MAASLIN, counts, is_treated, str(folder.absolute()))
    of_abundance = signs["coefficients"]
    return signs.assign(
        coefficients=of_abundance.where(of_abundance != 0, signs["prevalence_effects"])
    )


def _in_r(script: str, counts: pd.DataFrame, is_treated: np.ndarray, *words: str) -> pd.DataFrame:
    # Plain names, since R changes others.
    plain = pd.DataFrame(counts.to_numpy()).add_prefix("t").add_prefix("s", axis=0)
    with tempfile.TemporaryDirectory() as folder:
        plain.to_csv(Path(folder, "counts.csv"))
        pd.DataFrame({"group": is_treated * 1}, plain.index).to_csv(Path(folder, "metadata.csv"))
        done = subprocess.run(
            ["Rscript", "-e", _READ + script, folder, *words], capture_output=True
        )
        if done.returncode:
            raise RuntimeError(done.stderr.decode())
        found = pd.read_csv(Path(folder, "found.csv"))
    found["sign"] = np.sign(found["estimate"]) * (found["q"] <= FDR)
    signs = found.pivot(index="taxon", columns="table", values="sign").reindex(plain.columns)
    return signs.fillna(0).set_axis(counts.columns)
