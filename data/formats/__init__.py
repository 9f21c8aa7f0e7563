"""File formats. A reader imports its field's library only when such a file is read."""

import tempfile
import zipfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import IO, NamedTuple

from biomezoo.data.errors import InputError, listing
from biomezoo.data.files import PathLike, read_text, reading
from biomezoo.data.formats import containers, spreadsheets
from biomezoo.data.formats.contents import PART_MARK, Contents
from biomezoo.data.formats.delimited import read_delimited
from biomezoo.data.formats.packing import BY_ENDING
from biomezoo.data.formats.phylogenies import read_newick
from biomezoo.data.formats.sheets import Sheet
from biomezoo.data.limits import MOST_BINARY_BYTES, MOST_TEXT_BYTES, check_bytes

_PIECE = 2**24
_IN_ARTIFACTS = "feature-table.biom", "taxonomy.tsv", "tree.nwk", "metadata.tsv"


class Format(NamedTuple):
    name: str
    read: Callable[[Path, str], Contents]
    """(the file, the user's name for it) -> what it holds."""
    most_bytes: int = MOST_TEXT_BYTES


def read_contents(path: PathLike) -> Contents:
    """Whatever a file holds. Its format comes from its name's ending, and is text by default."""
    return _read(file_of(path), str(path))


def read_sheet(path: PathLike) -> Sheet:
    contents = read_contents(path)
    if contents.sheet is None:
        raise InputError(f"{path}: is {contents.format}, and this needs a plain table.")
    return contents.sheet


def file_of(path: PathLike) -> Path:
    """The path without the name of a sheet or an R object."""
    return Path(path) if Path(path).exists() else Path(str(path).partition(PART_MARK)[0])


def _read(path: Path, source: str) -> Contents:
    kind = _format_of(path.name)
    with reading(source):
        check_bytes(path.stat().st_size, kind.most_bytes, source)
    try:
        contents = kind.read(path, source)
    except (InputError, ImportError, PermissionError):
        raise
    except MemoryError as error:
        raise InputError(
            f"{source}: needs more memory to read than this process may use."
        ) from error
    except Exception as error:  # Each library has its own, and many undocumented ones.
        raise InputError(
            f"{source}: is damaged, cut short or not {kind.name} ({type(error).__name__}: "
            f"{str(error)[:200]}). Copy or export it again."
        ) from error
    return replace(contents, format=contents.format or kind.name)


def _format_of(name: str) -> Format:
    return FORMATS.get(Path(name).suffix.lower(), _TEXT)


def _unpacked(stream: IO[bytes], name: str, source: str) -> Contents:
    with tempfile.TemporaryDirectory() as folder:
        path, most = Path(folder) / name, _format_of(name).most_bytes
        with path.open("wb") as file:
            while piece := stream.read(_PIECE):
                check_bytes(file.tell() + len(piece), most, source)
                file.write(piece)
        return _read(path, source)


def _read_packed(path: Path, source: str) -> Contents:
    with BY_ENDING[path.suffix.lower()](path) as stream:
        return _unpacked(stream, path.stem, source)


def _read_artifact(path: Path, source: str) -> Contents:
    with zipfile.ZipFile(path) as archive:
        held = {x.split("/")[2]: x for x in archive.namelist() if x.split("/")[1:-1] == ["data"]}
        name = next((name for name in _IN_ARTIFACTS if name in held), None)
        if name is None:
            raise InputError(f"{source}: holds {listing(held)}, and no table, taxonomy or tree.")
        with archive.open(held[name]) as stream:
            return replace(_unpacked(stream, name, source), format="a QIIME 2 artifact")


def _read_text(path: Path, source: str) -> Contents:
    return Contents(source, sheet=read_delimited(read_text(path, source), source))


def _read_newick(path: Path, source: str) -> Contents:
    return Contents(source, tree=read_newick(read_text(path, source), source))


def _read_r(path: Path, source: str) -> Contents:
    from biomezoo.data.formats.r_objects import read_r

    return read_r(path, source)


def _unread(advice: str) -> Callable[[Path, str], Contents]:
    def refuse(path: Path, source: str) -> Contents:
        raise InputError(f"{source}: {advice}.")

    return refuse


_TEXT = Format("delimited text", _read_text)
FORMATS = {
    ".biom": Format("BIOM", containers.read_biom, MOST_BINARY_BYTES),
    ".h5ad": Format("AnnData", containers.read_anndata, MOST_BINARY_BYTES),
    ".qza": Format("a QIIME 2 artifact", _read_artifact, MOST_BINARY_BYTES),
    **dict.fromkeys((".rds", ".rda", ".rdata"), Format("an R object", _read_r)),
    **dict.fromkeys((".xlsx", ".xlsm"), Format("an Excel workbook", spreadsheets.read_excel)),
    **dict.fromkeys((".parquet", ".pq"), Format("Parquet", spreadsheets.read_parquet)),
    **dict.fromkeys((".nwk", ".newick", ".tre", ".tree"), Format("a Newick tree", _read_newick)),
    **dict.fromkeys(BY_ENDING, Format("a compressed file", _read_packed, MOST_BINARY_BYTES)),
    ".qzv": Format("", _unread("is a visualisation. Give the .qza that it was made from")),
    ".ods": Format("", _unread("save it as .xlsx or CSV")),
}
