"""One sheet of a workbook. Cells become text, as if the sheet had been saved as CSV."""

from __future__ import annotations

import io
import posixpath
import re
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice, product
from typing import TYPE_CHECKING, Literal
from xml.etree import ElementTree

import pyarrow as pa
import pyarrow.compute as pc

from naively.base.errors import Message, NaivelyError, Notice, missing_extra, warn
from naively.base.limits import MAX_SHEET_CELLS
from naively.base.types import runs
from naively.io import header
from naively.io.batch import Batch
from naively.io.cells import from_numpy, from_utf8, scalar, to_floats, to_mask
from naively.io.columnar import rows_per_batch
from naively.io.opened import FIX_OR_SET_FORMAT, OpenFile
from naively.io.stream import BLOCK_BYTES

if TYPE_CHECKING:
    from fastexcel import ExcelReader, ExcelSheet

# Cells whose number format changes what they mean: codes, times and durations.
#
# fastexcel gives only values, so the formats are read from the workbook's own XML, or by xlrd.

_BUILT_IN = {
    "18": "h:mm AM/PM",
    "19": "h:mm:ss AM/PM",
    "20": "h:mm",
    "21": "h:mm:ss",
    "45": "mm:ss",
    "46": "[h]:mm:ss",
    "47": "mm:ss.0",
}
_TOKEN = re.compile(r'"[^"]*"|[\\_*].|\[[^]]*\]|AM/PM|h+|m+|s+|\.0+|.', re.IGNORECASE)
_TIME_PART = re.compile(r"\[?(h+|m+|s+)\]?", re.IGNORECASE)
_SECONDS = {"h": 3600, "m": 60, "s": 1}
_ODS_CODE = re.compile(r"(?:[A-Z]+-?|\()?\d+(?:[-/)] ?\d+)*")
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"
_REFERENCE = re.compile(r"([A-Z]{1,3})(\d{1,10})")

# Gives a number as the sheet shows it, or None if the format does not apply to it.
Display = Callable[[float], str | None]
# Such cells: a column and a row, both counted from 0, and what `Display` gives.
_Shown = Iterator[tuple[int, int, str | None]]


def _column_number(letters: bytes) -> int:
    """1 for column A."""
    return sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))


def _shown_in_zip(archive: zipfile.ZipFile, sheet: str) -> _Shown:
    if {"xl/styles.xml", "xl/workbook.xml"} <= set(archive.namelist()):
        return _shown_in_xlsx(archive, sheet)
    return _shown_in_ods(archive, sheet) if "content.xml" in archive.namelist() else iter(())


def _shown_in_xlsx(archive: zipfile.ZipFile, sheet: str) -> _Shown:
    """A row or a cell without a reference follows the last (ECMA-376)."""
    styles = ElementTree.parse(archive.open("xl/styles.xml"))
    formats = styles.iterfind("{*}numFmts/{*}numFmt")
    codes = _BUILT_IN | {each.get("numFmtId", ""): each.get("formatCode", "") for each in formats}
    used = (codes.get(xf.get("numFmtId", ""), "") for xf in styles.iterfind("{*}cellXfs/{*}xf"))
    displays = {str(at): display for at, code in enumerate(used) if (display := _display(code))}
    if not displays:
        return
    row = 0
    for _, element in ElementTree.iterparse(archive.open(_sheet_part(archive, sheet))):
        if element.tag.endswith("}row"):
            row, column = int(element.get("r", row + 1)), 0
            for cell in element:
                place = _REFERENCE.fullmatch(cell.get("r", ""))
                column = _column_number(place[1].encode()) if place else column + 1
                display = displays.get(cell.get("s", "0")) if cell.get("t", "n") == "n" else None
                if display and (value := cell.findtext("{*}v")):
                    yield column - 1, (int(place[2]) if place else row) - 1, display(float(value))
            element.clear()


def _sheet_part(archive: zipfile.ZipFile, sheet: str) -> str:
    sheets = ElementTree.parse(archive.open("xl/workbook.xml")).iterfind("{*}sheets/{*}sheet")
    ids = {e.get("name"): v for e in sheets for key, v in e.items() if key.endswith("}id")}
    links = ElementTree.parse(archive.open("xl/_rels/workbook.xml.rels")).getroot()
    targets = {link.get("Id"): link.get("Target", "") for link in links}
    return posixpath.join("xl", targets[ids[sheet]]).lstrip("/")


def _shown_in_xls(workbook: bytes, sheet: str) -> _Shown:
    import xlrd

    how = {"formatting_info": True, "on_demand": True, "ignore_workbook_corruption": True}
    book = xlrd.open_workbook(file_contents=workbook, logfile=io.StringIO(), **how)
    displays = [_display(book.format_map[xf.format_key].format_str or "") for xf in book.xf_list]
    for row, cells in enumerate(book.sheet_by_name(sheet) if any(displays) else ()):
        for column, cell in enumerate(cells):
            if isinstance(cell.value, float) and (display := displays[cell.xf_index]):
                yield column, row, display(cell.value)


def _shown_in_ods(archive: zipfile.ZipFile, sheet: str) -> _Shown:
    """Each cell holds its text beside its value. Equal neighbours are stored once, with a count."""
    current, rows = None, range(0)
    for event, element in ElementTree.iterparse(archive.open("content.xml"), ("start", "end")):
        if element.tag == f"{_TABLE}table":
            current = element.get(f"{_TABLE}name")
        elif event == "end" and element.tag == f"{_TABLE}table-row":
            if current == sheet:
                rows, columns = _repeated(element, "rows", rows), range(0)
                for cell in element:
                    columns = _repeated(cell, "columns", columns)
                    if text := _code_or_time(cell):
                        yield from product(columns, rows, [text])
            element.clear()


def _repeated(element: ElementTree.Element, what: str, last: range) -> range:
    return range(last.stop, last.stop + int(element.get(f"{_TABLE}number-{what}-repeated", 1)))


def _code_or_time(cell: ElementTree.Element) -> str | None:
    """A code shows all the digits of a whole number, and no unit or mark of thousands."""
    text, kind = cell.findtext("{*}p") or "", cell.get(f"{_OFFICE}value-type")
    if kind == "float" and text != (value := cell.get(f"{_OFFICE}value", "")):
        is_code = _ODS_CODE.fullmatch(text) and float(re.sub(r"\D", "", text)) == float(value)
        return text if is_code else None
    return text if kind == "time" else None


def _display(code: str) -> Display | None:
    tokens = _TOKEN.findall(code)
    tokens = tokens[: tokens.index(";")] if ";" in tokens else tokens
    marks = "".join(t for t in tokens if t[0] not in '"\\_*[' or _TIME_PART.fullmatch(t)).lower()
    if re.search(r"[hs]|\[m", marks) and not re.search("[dy]", marks):
        return partial(_time, tokens)
    if re.fullmatch(r"[-() /]*(?:0[-() /]*){2,}", marks):
        return partial(_code, tokens)
    return None


def _literal(token: str) -> str:
    """The text of a token that is no placeholder. Colours, locales and padding have none."""
    return "" if token[0] in "[_*" else token.removeprefix("\\").strip('"')


def _code(tokens: list[str], number: float) -> str | None:
    """A whole number in a pattern of digits, such as 00000 or 000-00-0000."""
    if number < 0 or not number.is_integer():
        return None
    places = tokens.count("0")
    digits = f"{number:0{places}.0f}"
    first = len(digits) - places + 1
    pieces = iter([digits[:first], *digits[first:]])
    return "".join(next(pieces) if token == "0" else _literal(token) for token in tokens)


def _time(tokens: list[str], days: float) -> str | None:
    """A time of day or, where the largest unit is in brackets, a duration."""
    if not abs(days) < 1e7:
        return None
    seconds, milliseconds = divmod(round(abs(days) * 86_400_000), 1000)
    half_days = "AM/PM" in map(str.upper, tokens)
    pieces = ["-" if days < 0 else ""]
    for token in tokens:
        if part := _TIME_PART.fullmatch(token):
            unit = part[1][0].lower()
            value = seconds // _SECONDS[unit]
            if token[0] != "[":
                value = value % 60 if unit != "h" else value % 12 or 12 if half_days else value % 24
            pieces.append(f"{value:0{len(part[1])}}")
        elif token.upper() == "AM/PM":
            pieces.append("PM" if seconds // 43_200 % 2 else "AM")
        elif token.startswith(".0"):
            pieces.append(f".{milliseconds:03}"[: len(token)])
        else:
            pieces.append(_literal(token))
    return "".join(pieces)


_SHEET_PART = re.compile(r"xl/worksheets/[^/]+\.xml")
_FILLED_CELL = re.compile(rb'<c r="([A-Z]{1,3})(\d{1,10})"[^/>]*>')
_DATE = r"\d{4}-\d\d-\d\d"


def read_excel(file: OpenFile) -> Iterator[Batch]:
    cells, typed = _cells(file)
    top = _top(cells, file.options["skip"])
    names = header.header_names(file, top, "row")
    if len(names) != cells.num_columns:
        raise header.name_count_error(file, len(names), cells.num_columns)
    above = file.options["skip"]
    if not file.options["names"]:
        row, count = header.last_header_rows(file, top, "row")
        above = row + count - 1
    rows, typed = cells[above:], [each[above:] for each in typed]
    step = rows_per_batch(len(rows), rows.get_total_buffer_size(), len(names))
    for some in runs(len(rows), step):
        columns = [pc.coalesce(column, scalar("")) for column in rows[some].columns]
        yield header.table_batch(file, names, columns, [each[some] for each in typed])
        file.report_fraction(some.stop / max(len(rows), 1))


def _cells(file: OpenFile) -> tuple[pa.RecordBatch, list[pa.Array]]:
    """The cells as text and, if any has a fraction, which of each column's are numbers."""
    workbook = file.stream.read()
    # Every kind of workbook but .xls is a zip archive.
    archive = zipfile.ZipFile(io.BytesIO(workbook)) if workbook.startswith(b"PK") else None
    if archive:
        _check_size(file, archive)
    try:
        import fastexcel

        book = fastexcel.read_excel(workbook)
        choose = _likeliest_sheet if file.options["sheet"] is None else _named_sheet
        sheet = choose(file, book)
        name, texts = sheet.name, sheet.to_arrow()
        numbers = _load(book, name, "float").to_arrow()
        typed = _stored_as_numbers(book, name, numbers)
        formatted: dict[int, dict[int, bytes]] = defaultdict(dict)
        shown = _shown_in_zip(archive, name) if archive else _shown_in_xls(workbook, name)
        for at, row, text in shown:
            if text:
                formatted[at][row] = text.encode()
    except ImportError:
        raise missing_extra("excel", f"Reading {file.name}") from None
    except (Notice, MemoryError):
        raise
    # For a damaged record, xlrd raises whatever its own code happens to.
    except Exception as error:
        cause = str(error).partition("\n")[0]
        raise NaivelyError(
            f"{file.name} is damaged, locked with a password, or not a workbook ({cause!r}).",
            FIX_OR_SET_FORMAT,
        ) from error
    columns = list(map(_as_saved, texts.columns, numbers.columns))
    for at, column in enumerate(sheet.selected_columns):
        if cells := formatted.get(column.absolute_index):
            own = from_utf8([cells.get(row) for row in range(len(texts))])
            columns[at] = pc.coalesce(own.cast(columns[at].type), columns[at])
            if typed:
                typed[at] = pc.and_(typed[at], own.is_null())
    return pa.RecordBatch.from_arrays(columns, texts.schema.names), typed


def _stored_as_numbers(book: ExcelReader, sheet: str, numbers: pa.RecordBatch) -> list[pa.Array]:
    if not any(pc.not_equal(column, pc.floor(column)).true_count for column in numbers.columns):
        return []
    # fastexcel parses text into a float too, but makes a boolean only of a number or a boolean.
    return [column.is_valid() for column in _load(book, sheet, "boolean").to_arrow().columns]


def _check_size(file: OpenFile, archive: zipfile.ZipFile) -> None:
    """Refuse a sheet whose used range is so large that allocating it would abort the process."""
    for part in filter(_SHEET_PART.fullmatch, archive.namelist()):
        rows = columns = 0
        xml, chunk = archive.open(part), b""
        while more := xml.read(BLOCK_BYTES):
            # Chunks overlap, so that a tag that spans two reads is still matched.
            chunk = chunk[-200:] + more
            if cells := _FILLED_CELL.findall(chunk):
                rows = max(rows, int(cells[-1][1]))
                columns = max(columns, *map(_column_number, {at for at, _ in cells}))
        if rows * columns > MAX_SHEET_CELLS:
            raise NaivelyError(
                f"A sheet of {file.name} has values as far as row {rows:,} and column "
                f"{columns:,}, and the limit is {MAX_SHEET_CELLS:,} cells.",
                "Delete the values outside the table, or save it as CSV.",
            )


def _load(book: ExcelReader, sheet: str, kind: Literal["string", "float", "boolean"]) -> ExcelSheet:
    # With skip_rows, empty rows at the top are kept, so rows are numbered as on the screen.
    return book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=kind)


def _as_saved(texts: pa.Array, numbers: pa.Array) -> pa.Array:
    """Undo what fastexcel does to cells as text: round to 9 places, and give every date a time."""
    is_number = pc.match_substring_regex(texts, r"^-?\d+(\.\d+)?$")
    rounded = pc.if_else(is_number, texts, pa.nulls(len(texts), texts.type)).cast(pa.float64())
    lost = to_mask(pc.not_equal(rounded, numbers))
    if lost.any():
        # Excel shows 15 digits, which hides the noise in a sum such as 0.1 + 0.2.
        digits = [b"%.15g" % number for number in to_floats(numbers)[lost]]
        texts = pc.replace_with_mask(texts, from_numpy(lost), from_utf8(digits).cast(texts.type))
    # A time of day is stored as a time on the calendar's day 0.
    texts = pc.replace_substring_regex(texts, r"^1899-12-3[01] (\d\d:)", r"\1")
    if not pc.match_substring_regex(texts, rf"^{_DATE} [0:]*[1-9]").true_count:
        texts = pc.replace_substring_regex(texts, rf"^({_DATE}) 00:00:00$", r"\1")
    return texts


def _named_sheet(file: OpenFile, book: ExcelReader) -> ExcelSheet:
    """A sheet by its name, in any letter case, or by its position from 1."""
    sheets, wanted = book.sheet_names, str(file.options["sheet"])
    known = {str(number): sheet for number, sheet in enumerate(sheets, 1)}
    known |= {sheet.strip().casefold(): sheet for sheet in sheets}
    if (sheet := known.get(wanted.strip().casefold())) is None:
        raise NaivelyError(f"{file.name} has no sheet {wanted!r}.", _choose_one_of(sheets))
    return _load(book, sheet, "string")


def _choose_one_of(sheets: list[str]) -> Message:
    return Message("Set {sheet} to one of: {}.", ", ".join(map(repr, sheets)))


def _likeliest_sheet(file: OpenFile, book: ExcelReader) -> ExcelSheet:
    """The visible sheet with the most expected names. On a tie, the first, with a warning."""
    best, best_found, tied = None, -1, []
    for sheet in book.sheet_names:
        cells = _load(book, sheet, "string")
        top = _top(cells.to_arrow(), file.options["skip"]) if cells.visible == "visible" else []
        found = max((header.count_expected(row, file.request.expect) for _, row in top), default=-1)
        if found > best_found:
            best, best_found, tied = cells, found, [sheet]
        elif found == best_found:
            tied.append(sheet)
    if best is None:
        if len(book.sheet_names) == 1:
            raise NaivelyError(f"{file.name} is empty.")
        cause = f"{file.name}: every visible sheet is empty."
        raise NaivelyError(cause, _choose_one_of(book.sheet_names))
    if len(tied) > 1:
        warn(f"{file.name}: only the sheet {tied[0]!r} is read.", _choose_one_of(tied))
    return best


def _top(cells: pa.RecordBatch, skip: int) -> header.TopRows:
    rows = ([each[at].as_py() or "" for each in cells.columns] for at in range(skip, len(cells)))
    filled = ((number, row) for number, row in enumerate(rows, skip + 1) if "".join(row).strip())
    return list(islice(filled, header.TOP_ROWS))
