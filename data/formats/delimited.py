"""CSV and TSV as spreadsheets, R and QIIME 2 save them."""

import csv
import io
import re
from collections import Counter
from itertools import islice

from biomezoo.data.errors import InputError
from biomezoo.data.formats.sheets import Line, Sheet, sheet_of_lines
from biomezoo.data.limits import check_size

_DELIMITERS = "\t;,"
_LINES_SNIFFED = 50
_VALUES_PER_LINE = 5  # What a line itself costs in memory.


def read_delimited(text: str, source: str) -> Sheet:
    separators, line_ends = (max(map(text.count, marks)) for marks in (_DELIMITERS + " ", "\r\n"))
    check_size(separators + _VALUES_PER_LINE * line_ends, source)
    head = "\n".join(line[0] for line in islice(re.finditer(r"[^\r\n]+", text), _LINES_SNIFFED))
    # Of equals the first wins, and a lineage after a comma is no row of fields.
    candidates = "\t,;" if re.search(r",[a-z]+__\w*; ?[a-z]+__", head) else _DELIMITERS
    delimiter = max(candidates, key=lambda candidate: _evenness(head, candidate))
    # R's write.table puts spaces between the columns, and quotation marks around all names.
    if head.startswith('"') and _evenness(head, " ")[0] > _evenness(head, delimiter)[0]:
        delimiter = " "
    try:
        lines = _split(text, delimiter)
    except csv.Error as error:
        raise InputError(
            f"{source}: is not a table ({error}). Check its quotation marks."
        ) from error
    return sheet_of_lines(lines, source, delimiter)


def _split(text: str, delimiter: str) -> list[Line]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    lines = ((reader.line_num, [field.strip() for field in row]) for row in reader)
    return [(number, fields) for number, fields in lines if any(fields)]


def _evenness(head: str, delimiter: str) -> tuple[int, bool]:
    """How many lines split into the commonest number of columns, and whether it is the tab.

    Taxonomy strings hold semicolons and decimals hold commas, but a header does not.
    """
    try:
        widths = Counter(len(fields) for _, fields in _split(head, delimiter) if len(fields) > 1)
    except csv.Error:  # With the wrong delimiter, a wide table's line is one over-long field.
        return -1, False
    if not widths:
        return 0, False
    width, lines = widths.most_common(1)[0]
    return lines + widths[width - 1], delimiter == "\t"
