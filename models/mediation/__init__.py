"""Logistic-normal multinomial mediation."""

from biomezoo.models import entry
from biomezoo.models.entry import Option

STUDY_OPTIONS = (
    entry.COUNTS.needed(),
    entry.METADATA,
    Option("treatment", str, "The column of treatment levels.", "COL").needed(),
    Option("mediators", str, "The numeric columns that may carry its effect.", "A,B").needed(),
    *entry.FORMULA_OPTIONS,
    Option("replicates", str, "The columns that identify a biological sample.", "COL,COL|none"),
    entry.GROUP,
    Option("baseline", str, "The visit before treatment. Needs --group.", "COL=LEVEL"),
    *entry.TAXON_OPTIONS,
    *entry.SAMPLE_OPTIONS,
)

MEDIATION = entry.Entry(
    "mediation",
    "Does a treatment change the microbiome directly, or through mediators?",
    "biomezoo.models.mediation.model:LNMMediation",
    (
        *STUDY_OPTIONS,
        *entry.LOAD_OPTIONS,
        entry.ZERO_INFLATION,
        entry.MAX_TAXA,
        Option("factors", int, "The number of latent factors that taxa share.", "K"),
        Option("reference", str, "Fix this taxon's log abundance at zero.", "TAXON"),
        entry.PRIOR,
    ),
)
