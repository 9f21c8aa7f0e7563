"""Read and filter a sparse BIOM table of 10,000 samples and 20,000 taxa.

Usage: python benchmarks/large_table.py [SHARE_OF_CELLS_FILLED]
"""

import subprocess
import sys
import tempfile
from pathlib import Path

SAMPLES, TAXA = 10_000, 20_000
WAYS = {
    "read_counts, merge_rare_taxa": "bz.merge_rare_taxa(bz.read_counts(path), 0.1).shape",
    "Pibble(min_prevalence=0.1)": "bz.Pibble(path, min_prevalence=0.1).community.counts.shape",
}
MEASURED = """
import resource, sys
import biomezoo as bz
path = sys.argv[1]
shape, used = {}, resource.getrusage(resource.RUSAGE_SELF)
peak = next(x for x in open("/proc/self/status") if x.startswith("VmHWM")).split()[1]
print(shape, round(used.ru_utime + used.ru_stime, 1), "CPU s", round(int(peak) / 2**20, 2), "GiB")
"""


def write_tables(folder: Path, filled: float) -> list[Path]:
    import biom
    import h5py
    import numpy as np
    from scipy import sparse

    generator, weights = np.random.default_rng(0), 1 / np.arange(1, TAXA + 1) ** 0.8
    cells = int(filled * SAMPLES * TAXA)
    places = (
        generator.choice(TAXA, cells, p=weights / weights.sum()),
        generator.integers(SAMPLES, size=cells),
    )
    values = sparse.csr_matrix((generator.geometric(0.02, cells), places), (TAXA, SAMPLES))
    table = biom.Table(values, [f"t{i}" for i in range(TAXA)], [f"s{i}" for i in range(SAMPLES)])
    with h5py.File(folder / "hdf5.biom", "w") as file:
        table.to_hdf5(file, "benchmark")
    print(f"{values.nnz:,} counts above zero")
    return [folder / "hdf5.biom"]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for path in write_tables(Path(folder), float(sys.argv[1]) if sys.argv[1:] else 0.02):
            for name, code in WAYS.items():
                print(name, end=": ", flush=True)
                subprocess.run([sys.executable, "-c", MEASURED.format(code), path], check=True)


if __name__ == "__main__":
    main()
