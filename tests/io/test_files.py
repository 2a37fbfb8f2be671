"""Compression, pipes, several files, and the options for reading."""

import bz2
import gzip
import io
import lzma
import os
import pickle
import subprocess
import sys
import tarfile
import zipfile
from contextlib import suppress

import pyarrow as pa
import pytest

from naively.base.errors import NaivelyError, NaivelyWarning
from naively.io.files import open_files
from naively.io.opened import read_options
from tests.io.reader import batches, table
from tests.io.test_binary_formats import stored
from tests.threads import on_threads

CSV = b"x,label\n1,a\n2,b\n"
CELLS = {"x": ["1", "2"], "label": ["a", "b"]}


def zipped(*contents):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as out:
        for at, member in enumerate(contents):
            out.writestr(f"folder/{at}.csv", member)
    return archive.getvalue()


def tarred(*contents):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as out:
        for name, member in [("._0", b"metadata"), *enumerate(contents)]:
            entry = tarfile.TarInfo(f"folder/{name}")
            entry.size = len(member)
            out.addfile(entry, io.BytesIO(member))
    return archive.getvalue()


COMPRESSORS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
    "lz4": lambda data: pa.compress(data, "lz4", asbytes=True),
    "zip": zipped,
    "tar.gz": tarred,
}
CONTENTS = {
    "csv": CSV,
    "jsonl": b'{"x": 1, "label": "a"}\n{"x": 2, "label": "b"}\n',
    "arff": b"@relation r\n@attribute x string\n@attribute label {a,b}\n@data\n1,a\n2,b\n",
    **{kind: stored(pa.table(CELLS), kind) for kind in ["parquet", "arrow", "arrows"]},
}


@pytest.mark.parametrize("kind", CONTENTS)
@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_any_format_may_be_compressed(saved, suffix, kind):
    assert table(saved(COMPRESSORS[suffix](CONTENTS[kind]), f"data.{kind}.{suffix}")) == CELLS


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_a_compressed_file_that_is_cut_short_is_refused(saved, suffix):
    whole = COMPRESSORS[suffix](CSV + b"".join(b"%d,a\n" % n for n in range(5000)))
    with pytest.raises(NaivelyError, match="cut short"):
        table(saved(whole[: len(whole) // 2], f"data.csv.{suffix}"))


def test_a_zip_of_several_files_is_refused(saved):
    with pytest.raises(NaivelyError, match="holds 2 files"):
        table(saved(zipped(CSV, CSV), "data.zip"))


def test_a_tar_of_several_files_is_refused(saved):
    with pytest.raises(NaivelyError, match=r"tar archive .* holds several files"):
        table(saved(tarred(CSV, CSV), "data.tgz"))


def test_a_tar_of_many_files_is_refused_without_being_unpacked(saved):
    path, seen = saved(tarred(CSV, CSV, os.urandom(2**21)), "data.tgz"), []
    with pytest.raises(NaivelyError, match="several files"):
        next(open_files([path], read_options(), progress=lambda *at: seen.append(at)).batches())
    assert 0 < seen[-1][0] < 2**20


@pytest.mark.parametrize("padding", [0, 4, 20_000])
@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz"])
def test_every_stream_of_a_compressed_file_is_read(saved, suffix, padding):
    streams = [COMPRESSORS[suffix](part) + bytes(padding) for part in (CSV[:12], b"", CSV[12:])]
    assert table(saved(b"".join(streams))) == CELLS


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz"])
def test_damage_to_a_later_stream_never_loses_rows_in_silence(saved, suffix):
    first, second = (COMPRESSORS[suffix](part) for part in (CSV[:12], CSV[12:]))
    for at in range(len(second)):
        flipped = second[:at] + bytes([second[at] ^ 0x40]) + second[at + 1 :]
        for damaged in (flipped, second[: at or 1]):
            with suppress(NaivelyError):
                assert table(saved(first + damaged)) == CELLS


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize("compress", [bytes, gzip.compress])
@pytest.mark.parametrize("kind", CONTENTS)
def test_standard_input_is_recognised_and_read_once(monkeypatch, kind, compress, live):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(compress(CONTENTS[kind]))))
    source = open_files(["-"], read_options(), live=live)
    assert not source.repeatable
    assert source.label == ("label" if kind == "arff" else None)
    [batch] = source.batches()
    assert batch.origin == "standard input"
    assert batch.columns["label"].to_pylist() == ["a", "b"]


@pytest.fixture
def pipe(monkeypatch):
    """The writing end of standard input. Reading more than was written fails and does not hang."""
    reading, writing = os.pipe()

    class NonBlocking(io.FileIO):
        def readinto(self, buffer):
            size = super().readinto(buffer)
            assert size is not None, "waited for input that had not been sent"
            return size

    os.set_blocking(reading, False)
    with io.TextIOWrapper(io.BufferedReader(NonBlocking(reading))) as stdin:
        monkeypatch.setattr("sys.stdin", stdin)
        with io.FileIO(writing, "w") as end:
            yield end


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pipe that does not block")
@pytest.mark.parametrize(
    ("header", "line"),
    [("", "%s\n"), ("", "%s\r"), ("id;text\r\n", '1;"%s"\r\n'), ("", '{"text": "%s"}\n')],
)
def test_a_live_pipe_gives_each_row_as_it_comes_and_a_burst_as_one_batch(pipe, header, line):
    rows = open_files([], read_options(), text_column="text", live=True).batches()
    pipe.write(header.encode())
    for burst in [["a"], ["b"], ["c", "d", "e"]]:
        pipe.write("".join(line % word for word in burst).encode())
        assert next(rows).columns["text"].to_pylist() == burst
    pipe.close()
    assert list(rows) == []


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pipe that does not block")
def test_a_key_that_a_live_row_lacks_is_empty_with_a_warning(pipe):
    pipe.write(b'{"a": 1}\n')
    with pytest.warns(NaivelyWarning, match="key 'b'"):
        batch = next(open_files([], read_options(), expect=["a", "b"], live=True).batches())
    assert batch.columns["b"].to_pylist() == [None]


def test_several_files_are_matched_by_name_and_numbered_separately(saved):
    paths = saved(CSV, "a.csv"), saved('{"LABEL": "c", "x": 3}', "b.json")
    assert table(*paths) == {"x": ["1", "2", "3"], "label": ["a", "b", "c"]}
    assert [batch.place(0) for batch in batches(*paths)] == [f"{path}, row 1" for path in paths]


def test_a_difference_in_columns_is_named(saved):
    with pytest.warns(NaivelyWarning, match=r"b\.csv.*a\.csv: it lacks 'x' and adds 'z'"):
        batches(saved(CSV, "a.csv"), saved("z,label\n1,a\n", "b.csv"))


def test_parts_can_be_pickled_and_progress_reaches_the_total(saved):
    paths = [saved(CSV, "a.csv"), saved(CONTENTS["parquet"], "b"), saved(gzip.compress(CSV), "c")]
    seen = []
    source = open_files(paths, read_options(), progress=lambda *state: seen.append(state))
    assert source.repeatable
    assert len(list(source.batches())) == 3
    assert seen[-1] == (sum(path.stat().st_size for path in paths),) * 2
    parts = pickle.loads(pickle.dumps(source.parts()))
    assert [batch.origin for part in parts for batch in part.batches()] == list(map(str, paths))


def test_the_format_overrides_the_extension(saved):
    assert table(saved(CSV, "data.json"), format="csv") == CELLS


@pytest.mark.parametrize(
    ("name", "reading", "message"),
    [
        ("a.csv", {"sheet": "x"}, "sheet does not apply"),
        ("a.json", {"names": "a"}, "names does not apply"),
        ("a.json", {"quotes": False}, "quotes=False does not apply"),
        ("a.parquet", {"encoding": "cp1252"}, "encoding does not apply"),
        ("a.csv", {"format": "xml"}, "one of: csv"),
        ("a.csv", {"encoding": "rot13"}, "encoding is 'rot13'"),
        ("a.csv", {"delimiter": "::"}, "one ASCII punctuation character"),
        ("a.csv", {"skip": -1}, "0 or more"),
        ("a.csv", {"skip": 10**30}, "fewer lines"),
        ("a.csv", {"header_rows": 0}, "1 or more"),
        ("a.csv", {"header_rows": 2, "names": "a,b"}, "header_rows cannot apply"),
        ("a.csv", {"ragged": "yes"}, "'skip' or 'fit'"),
        ("a.json", {"multilabel": "any"}, "'all', 'first' or 'skip'"),
    ],
)
def test_an_option_that_cannot_apply_is_refused(saved, name, reading, message):
    with pytest.raises(NaivelyError, match=message):
        table(saved(CSV, name), **reading)


@pytest.mark.parametrize(
    ("contents", "options", "keywords", "flags"),
    [
        (b"Title\n" + CSV, {"expect": ["label"]}, "Pass skip=1 ", "Pass --skip 1 "),
        (b"1,2\n", {"expect": ["y"]}, "names='a,b,c'", "--names a,b,c"),
        (CSV, {"names": "a,a"}, "names: 2 columns", "--names: 2 columns"),
        (CSV, {"format": "json", "quotes": False}, "quotes=False does", "--no-quotes does"),
    ],
)
def test_a_message_names_keywords_or_flags(saved, contents, options, keywords, flags):
    with pytest.raises(NaivelyError, match=keywords) as caught:
        table(saved(contents), **options)
    assert "--" not in str(caught.value)
    assert flags in caught.value.text(flags=True)


def test_a_missing_file_is_refused_before_any_is_read(saved):
    with pytest.raises(NaivelyError, match=r"no file 'nowhere\.csv'"):
        open_files([saved(CSV), "nowhere.csv"], read_options())


def test_reading_and_writing_do_not_import_pandas(saved):
    script = """if True:
        import sys, pyarrow as pa
        from naively.io.files import open_files
        from naively.io.opened import read_options
        from naively.io.writers import write_table
        read = open_files(sys.argv[1:], read_options()).batches()
        write_table(None, (pa.record_batch([*b.columns.values()], ["x", "y"]) for b in read))
        assert "pandas" not in sys.modules
    """
    paths = [saved(contents, f"data.{kind}") for kind, contents in CONTENTS.items()]
    run = subprocess.run([sys.executable, "-c", script, *paths], capture_output=True, check=True)
    assert run.stdout == b"x,y\n" + b"1,a\n2,b\n" * len(paths)


@pytest.mark.filterwarnings("ignore::naively.NaivelyWarning")
@pytest.mark.parametrize(
    ("name", "rows", "reading"),
    [
        ("spam.csv", 5572, {"encoding": "latin-1"}),
        ("SMSSpamCollection", 5574, {"names": "label,text"}),
        ("adult.head.data", 2000, {"names": list("abcdefghijklmno")}),
        ("bank.csv", 4521, {}),
        ("titanic_train.csv", 891, {}),
        ("Telco-Customer-Churn.csv", 7043, {}),
        ("penguins.csv", 344, {}),
        ("weather.nominal.arff", 14, {}),
        ("weather.numeric.arff", 14, {}),
        ("vote.arff", 435, {}),
        ("labor.arff", 57, {}),
        ("soybean.arff", 683, {}),
        ("ReutersCorn-train.arff", 1554, {}),
        ("ReutersCorn-test.arff", 604, {}),
        ("cooking.stackexchange.txt", 15404, {"multilabel": "first"}),
        ("heart_scale", 270, {}),
    ],
)
def test_public_files_give_their_published_row_counts(public_data, name, rows, reading):
    assert sum(batch.size for batch in batches(public_data / "raw" / name, **reading)) == rows


@on_threads(2)
def test_prefetching_gives_the_same_batches_and_then_the_same_error(tmp_path):
    paths = [tmp_path / f"{number}.csv" for number in range(4)]
    for number, path in enumerate(paths):
        path.write_text(f"n\n{number}\n")
    paths[-1].write_bytes(b"n\n\xff\n")
    ahead = open_files(paths, read_options()).batches()
    assert [next(ahead).columns["n"].to_pylist() for _ in range(3)] == [["0"], ["1"], ["2"]]
    with pytest.raises(NaivelyError, match="not UTF-8"):
        next(ahead)


def test_reading_csv_imports_no_other_reader(saved):
    script = """if True:
        import sys
        from naively.apps.cli import main
        data, model = sys.argv[1:]
        assert main(["train", data, "--label", "y", "--plain", "-o", model]) == 0
        assert main(["predict", model, data]) == 0
        print(*sys.modules)
    """
    path = saved("x,y\n1,a\n2,b\n3,a\n", "data.csv")
    command = [sys.executable, "-c", script, path, path.with_suffix(".naively")]
    imported = set(subprocess.check_output(command, text=True).split())
    readers = ["arff", "columnar", "excel", "json_rows", "lines", "mailboxes", "mbox", "message"]
    assert "naively.io.delimited" in imported
    assert imported.isdisjoint(f"naively.io.{name}" for name in readers)


@pytest.mark.parametrize("sheet", ["", 0, "Sheet1"])
def test_any_sheet_is_refused_for_a_file_that_has_none(tmp_path, sheet):
    (path := tmp_path / "rows.csv").write_text("text,kind\nwin,spam\n")
    with pytest.raises(NaivelyError, match="sheet does not apply"):
        next(open_files([path], read_options(sheet=sheet)).batches())
