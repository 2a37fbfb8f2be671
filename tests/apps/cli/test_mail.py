"""Corrections from a pipe, and the delivery filter."""

import io
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from naively.apps.cli import main
from tests.io.messages import ENVELOPE, message, save_corpus

SPAM = bytes(message("claim a cash prize"))
HAM = bytes(message("agenda of the meeting"))
HEADER = rb"X-Naively: spam; probability=0\.9\d{3}"


@pytest.fixture
def run(tmp_path, monkeypatch, capfdbinary):
    """Runs a command on piped bytes, in a folder with a model of mail named `m`."""
    monkeypatch.chdir(tmp_path)

    def run(command, piped=b"", status=0):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(piped)))
        assert main(command.split()) == status
        return capfdbinary.readouterr()

    save_corpus(tmp_path / "mail")
    run("train mail --plain -o m")
    return run


def test_a_piped_message_is_one_row_even_without_headers(run):
    for piped in (SPAM, ENVELOPE + SPAM, b"cash\nprize\n\xff\n"):
        assert re.fullmatch(rb"prediction.*\nspam,.*\n", run("predict m", piped).out)


def test_a_correction_is_learned_from_a_pipe_and_forgotten_after_delivery(run):
    odd = bytes(message("agenda lottery lottery lottery lottery"))
    before = run("predict m", odd).out
    assert b"--as spam" in run("learn m", odd, status=2).err
    run("learn m --as spam", odd)
    assert b"\nham," in before
    assert b"\nspam," in run("predict m", odd).out
    run("forget m --as spam", run("predict m --passthrough", ENVELOPE + odd).out)
    assert run("predict m", odd).out == before


def test_as_labels_the_rows_of_any_file(run):
    Path("t.csv").write_text("text,label\nred red,1\nblue,2\n")
    run("train t.csv --label label --plain --column text=text -o t")
    assert b"2 (3), 1 (1)" in run("learn t --as 2", b"green\nteal\n").out
    assert b"1 (3), 2 (3)" in run("learn t t.csv --as 1").out
    assert b"--label and --as" in run("learn t t.csv --as 1 --label label", status=2).err


@pytest.mark.parametrize("envelope", [b"", ENVELOPE])
@pytest.mark.parametrize("end", [b"\n", b"\r\n"])
def test_passthrough_adds_one_header_and_changes_nothing_else(run, envelope, end):
    piped = envelope + SPAM.replace(b"\n", end) + b"\0\xff\r\n\n" + ENVELOPE + b"no line end"
    before, after = re.split(HEADER + end, run("predict m --passthrough", piped).out)
    assert (before, before + after) == (envelope, piped)


def test_passthrough_copies_what_is_past_the_size_limit(run, monkeypatch):
    monkeypatch.setattr("naively.apps.cli.passthrough.MAX_MESSAGE_BYTES", len(SPAM) // 2)
    Path("one.eml").write_bytes(SPAM + HAM * 99)
    out = run("predict m --passthrough one.eml").out
    assert re.sub(HEADER + b"\n", b"", out) == SPAM + HAM * 99


def test_the_header_says_when_an_answer_is_withheld_and_holds_any_class_on_one_line(run):
    withheld = run("predict m --passthrough --min-probability 0.999999", SPAM).out
    assert withheld.startswith(b"X-Naively: unsure; ")
    Path("mail/spam.mbox").rename("mail/späm\nBcc: x.mbox")
    run("train mail --plain -o m")
    header, rest = run("predict m --passthrough", SPAM).out.split(b"\n", 1)
    assert (header[:19], rest) == (b"X-Naively: =?utf-8?", SPAM)


@pytest.mark.parametrize(
    "arguments",
    [
        "absent",
        "mail/ham.mbox",
        "m --no-such-flag",
        "m --help",
        "m --proba",
        "m --skip 1",
        "m --prior x=1",
        "t",
        "",
    ],
)
def test_a_mistake_passes_the_message_on_unchanged(run, arguments):
    Path("t.csv").write_text("x,y,label\n1,2,a\n3,5,b\n")
    run("train t.csv --label label --plain -o t")
    out, err = run(f"predict {arguments} --passthrough", SPAM)
    assert out == SPAM
    assert err.endswith(b"passed on unchanged.\n")


@pytest.mark.parametrize("piped", [b"", HAM])
@pytest.mark.parametrize("flags", ["--min-probability 0,9", "--no-such-flag", "--proba"])
def test_a_mistake_passes_on_the_file_that_was_named(run, flags, piped):
    Path("one.eml").write_bytes(SPAM)
    for arguments in (f"m one.eml {flags}", f"{flags} m one.eml"):
        assert run(f"predict {arguments} --passthrough", piped).out == SPAM


@pytest.mark.parametrize(
    "arguments",
    ["m", "m m", "m m m", "one.eml m", "one.eml", "m absent.eml --x", "m one.eml one.eml --x"],
)
def test_without_one_message_it_fails_and_writes_nothing(run, arguments):
    Path("one.eml").write_bytes(SPAM)
    assert run(f"predict {arguments} --passthrough", status=2).out == b""


@pytest.mark.parametrize(("size", "read", "unbuffered"), [(0, 0, ""), (10**6, 9, "1")])
def test_a_reader_that_leaves_early_is_a_failure(size, read, unbuffered):
    command = [sys.executable, "-m", "naively", "predict", "absent", "--passthrough"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, **pipes, env=os.environ | {"PYTHONUNBUFFERED": unbuffered}) as p:
        if not read:
            p.stdout.close()
        p.stdin.write(SPAM + b"x" * size)
        p.stdin.close()
        if read:
            p.stdout.read(read)
            p.stdout.close()
    assert p.returncode == 2


@pytest.mark.parametrize("model", ["m", "absent"])
@pytest.mark.parametrize("end", [b"\n", b"\r\n"])
def test_a_senders_verdict_is_removed_from_the_headers_alone(run, model, end):
    plain = (SPAM + b"X-Naively: quoted\n").replace(b"\n", end)
    forged = b"X-Naively: ham\nx-naively :\n\tham;\n probability=1\nTo:".replace(b"\n", end)
    out = run(f"predict {model} --passthrough", plain.replace(b"To:", forged)).out
    assert re.sub(HEADER + end, b"", out) == plain


def test_with_stderr_closed_no_error_gets_into_the_message(run, monkeypatch):
    monkeypatch.setattr("sys.stderr", None)
    assert run("predict absent --passthrough", SPAM).out == SPAM


@pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell")
@pytest.mark.parametrize("closed", ["<&-", ">&-"])
def test_a_closed_stream_is_an_error(closed):
    command = ["sh", "-c", f'"$0" -m naively predict m --passthrough {closed}', sys.executable]
    done = subprocess.run(command, input=SPAM, capture_output=True, check=False)
    assert (done.returncode, b"is closed" in done.stderr) == (2, True)


def test_a_broken_installation_passes_the_message_on_unchanged():
    script = "import sys; sys.modules['numpy'] = None; import naively.__main__"
    command = [sys.executable, "-c", script, "predict", "m", "--passthrough"]
    done = subprocess.run(command, input=SPAM, capture_output=True, check=True)
    assert done.stdout == SPAM
    assert b"numpy" in done.stderr


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("procmail"), reason="needs procmail")
def test_the_documented_recipe_delivers_every_message(run, tmp_path):
    page = (Path(__file__).parents[3] / "docs/guides/mail.md").read_text(encoding="utf-8")
    recipe = re.search(r"```procmail\n(.*?)```", page, re.DOTALL)[1]
    # procmail sets HOME and PATH for itself. ORGMAIL is where it delivers as a last resort.
    path = os.pathsep.join([str(Path(sys.executable).parent), os.defpath])
    settings = f"HOME={tmp_path}\nORGMAIL={tmp_path}/last\nPATH={path}\nSHELL=/bin/sh\n"
    Path("procmailrc").write_text(settings + recipe)
    Path("Maildir").mkdir()
    model = Path("m").rename("mail.naively")

    def deliver(mail):
        subprocess.run(["procmail", "-m", tmp_path / "procmailrc"], input=mail, check=True)

    def bodies(folder):
        return sorted(p.read_bytes().split(b"\n\n")[1].strip() for p in Path(folder).iterdir())

    deliver(ENVELOPE + b"X-Naively: ham; probability=1.0000\n" + SPAM)
    deliver(HAM)
    model.write_bytes(b"damaged")
    deliver(SPAM)
    assert bodies("Maildir/.Junk/new") == [b"claim a cash prize"]
    assert bodies("Maildir/new") == [b"agenda of the meeting", b"claim a cash prize"]
