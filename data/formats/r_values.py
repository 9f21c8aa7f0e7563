"""R's saved values, parsed by rdata and converted only as far as they are asked for.

An object may carry sequences, functions and environments that no table needs.
"""

import os
import warnings
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from rdata.conversion import convert_char
from rdata.parser import DEFAULT_ALTREP_MAP, RObject, RObjectInfo, RObjectType, parse_data
from rdata.parser._parser import BYTECODE_SPECIAL_SET, AltRepConstructorMap, parse_r_object_info
from rdata.parser._xdr import ParserXDR

from biomezoo.data.errors import InputError
from biomezoo.data.formats.packing import BY_FIRST_BYTES
from biomezoo.data.limits import MOST_TEXT_BYTES, check_bytes, check_size

_WORKSPACE_MARK = b"RD"
_WORKSPACE_HEADER = len(b"RDX3\n")
_XDR_MARK = b"X\n"
_PACKAGE, _BASE_NAMESPACE, _UNBOUND = 248, 250, 252


@dataclass(frozen=True)
class Value:
    node: RObject

    @classmethod
    def of(cls, node: RObject) -> "Value":
        return cls(node.referenced_object or node)

    @cached_property
    def attributes(self) -> dict[str, "Value"]:
        """These include an S4 object's slots. Empty ones are left out."""
        return _pairs(self.node.attributes)

    @property
    def classes(self) -> list[str]:
        return list(map(str, self.attribute("class")))

    @property
    def is_atomic(self) -> bool:
        kinds = RObjectType.LGL, RObjectType.INT, RObjectType.REAL, RObjectType.STR
        return self.node.info.type in kinds

    def attribute(self, name: str) -> list[str | float]:
        """The values of an atomic one, or none."""
        found = self.attributes.get(name)
        return list(found.array()) if found and found.is_atomic else []

    def array(self) -> np.ndarray:
        """An atomic vector, with NaN or None for NA."""
        values = self.node.value
        if self.node.info.type is RObjectType.STR:
            return np.array([convert_char(x, default_encoding="utf-8") for x in values], object)
        if not np.ma.is_masked(values):
            return np.asarray(values)
        return values.astype(object if values.dtype == bool else float).filled(np.nan)

    def elements(self) -> list["Value"]:
        is_list = self.node.info.type is RObjectType.VEC
        return list(map(Value.of, self.node.value)) if is_list else []

    def named(self) -> dict[str, "Value"]:
        """A list's elements, by name or else by position from 1; or an environment's variables."""
        if self.node.info.type is RObjectType.ENV:
            held = self.node.value
            chains = [held.frame, *(x.node for x in Value.of(held.hash_table).elements())]
            return {name: x for chain in chains for name, x in _pairs(chain).items()}
        elements = self.elements()
        names = self.attribute("names") or [""] * len(elements)
        return {str(name or i + 1): elements[i] for i, name in enumerate(names[: len(elements)])}


def read_values(path: Path, source: str) -> dict[str, Value]:
    """A workspace's objects by name. The one object of an .rds file has the name ""."""
    with path.open("rb") as file:
        unpack = BY_FIRST_BYTES.get(file.read(2), open)
    with unpack(path, "rb") as file:  # rdata would unpack without a limit.
        content = file.read(MOST_TEXT_BYTES + 1)
    check_bytes(len(content), MOST_TEXT_BYTES, source)
    if content[:2] in BY_FIRST_BYTES:
        raise InputError(f"{source}: is compressed twice. Unpack it once.")
    is_workspace = content.startswith(_WORKSPACE_MARK)
    body = memoryview(content)[_WORKSPACE_HEADER * is_workspace :]
    with warnings.catch_warnings(action="ignore"):
        if body[:2] == _XDR_MARK:
            parser = _Parser(body[2:], expand_altrep=True, altrep_constructor_dict=_COMPACT_FORMS)
            root = parser.parse_all().object
            parser.check_complete()
        else:
            root = parse_data(content, altrep_constructor_dict=_COMPACT_FORMS).object
    return _pairs(root) if is_workspace else {"": Value.of(root)}


class _Parser(ParserXDR):
    """Adds the types that rdata lacks, as R's serialize.c writes them.

    Raw vectors hold Biostrings' sequences. The others come with functions and promises.
    """

    def parse_R_object(
        self,
        reference_list: list[RObject] | None = None,
        bytecode_rep_list: list[RObject | None] | None = None,
        info_int: int | None = None,
    ) -> RObject:
        references = [] if reference_list is None else reference_list
        if info_int is not None and RObjectType(info_int) in BYTECODE_SPECIAL_SET:
            # A list with attributes is laid out as a call with them is, which rdata knows.
            is_list = info_int == RObjectType.ATTRLIST.value
            kind = RObjectType.ATTRLANG.value if is_list else info_int
            return super().parse_R_object(references, bytecode_rep_list, kind)
        flags = self.parse_int()
        if flags & 0xFF == RObjectType.RAW.value:
            info, value = parse_r_object_info(flags), self.parse_string(self.parse_int())
            attributes = self.parse_R_object(references) if info.attributes else None
            return RObject(info, value, attributes, None)
        if flags in (_PACKAGE, _BASE_NAMESPACE, _UNBOUND):
            blank = RObject(parse_r_object_info(RObjectType.NILVALUE.value), None, None, None)
            if flags == _PACKAGE:
                self.parse_int()
                self._parse_vector_value(references)
                references.append(blank)
            return blank
        self.file.seek(-4, os.SEEK_CUR)
        # Every other constant of compiled code, such as a function, is an ordinary object.
        return super().parse_R_object(references)


def _sequence(kind: RObjectType, state: RObject) -> tuple[RObjectInfo, np.ndarray]:
    """R stores 8:1 as a length, a start and a step. rdata cuts a falling one short."""
    length, start, step = map(int, state.value)
    check_size(length, "An R sequence")
    return parse_r_object_info(kind.value), start + step * np.arange(length)


_COMPACT_FORMS: AltRepConstructorMap = {
    **DEFAULT_ALTREP_MAP,
    b"compact_intseq": partial(_sequence, RObjectType.INT),
    b"compact_realseq": partial(_sequence, RObjectType.REAL),
}


def _pairs(node: RObject | None) -> dict[str, Value]:
    pairs = {}
    while node is not None and node.info.type is RObjectType.LIST:
        first, following = node.value
        value = Value.of(first)
        # An empty slot holds a symbol that stands for NULL.
        if node.tag and value.node.info.type not in (RObjectType.SYM, RObjectType.NILVALUE):
            name = convert_char(Value.of(node.tag).node.value, default_encoding="utf-8")
            pairs[str(name)] = value
        node = following
    return pairs
