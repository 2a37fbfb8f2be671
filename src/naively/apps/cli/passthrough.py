"""`predict --passthrough`: a delivery filter, which must give a message back whatever happens.

Only the standard library is imported at the top, so that even a broken installation loses no mail.
"""

import io
import re
import sys
from argparse import Namespace
from collections.abc import Callable
from contextlib import nullcontext, redirect_stdout, suppress
from pathlib import Path

from naively.apps.cli import say
from naively.base.errors import Message, NaivelyError, Notice, Option
from naively.base.limits import MAX_MESSAGE_BYTES
from naively.io.mbox import messages, starts_with_headers

_FLAG = "--passthrough"
_HEADER = "X-Naively"
_FOR_TABLES = ("output", "keep", "proba", "top", "explain")
_OLD_VERDICT = re.compile(rb"^%s[ \t]*:.*\n?(?:[ \t].*\n?)*" % _HEADER.encode(), re.I | re.M)


def pass_through(words: list[str], parse: Callable[[], Namespace]) -> None:
    """Copy a message to standard output, with its verdict in a header unless anything fails.

    `parse` reads the command's `words`. This returns only if a whole message was written.
    """
    given = None
    try:
        # Help must not take the message's place.
        with redirect_stdout(sys.stderr):
            given = parse()
        data = given.data
    except (Exception, SystemExit) as error:
        data = list(filter(_is_mail_file, words))
        if not data and (sys.stdin is None or sys.stdin.isatty()):
            raise
        _report(error)
    if len(data) > 1:
        raise NaivelyError(f"{_FLAG} takes one model and one message.", "Run it once for each.")
    path = None if data in ([], ["-"]) else data[0]
    if not (sys.stdout and (path or sys.stdin)):
        raise NaivelyError("Standard input or output is closed.", "Give each a file or a pipe.")
    with Path(path).open("rb") if path else nullcontext(sys.stdin.buffer) as message:
        # With Windows line ends, a message may be twice as long as it is when parsed.
        block = message.read(2 * MAX_MESSAGE_BYTES)
        if not block or (path and not starts_with_headers(block)):
            fix = "Give the model, and then the message as a file or on standard input."
            raise NaivelyError(f"{path or 'Standard input'} holds no message.", fix)
        verdict = None
        try:
            verdict = _verdict(given, block) if given else None
        except Exception as error:
            _report(error)
        block = _with_verdict(block, verdict)
        while block := block or message.read(MAX_MESSAGE_BYTES):
            # An unbuffered stream may take only a part, and fails at the next write.
            block = block[sys.stdout.buffer.write(block) :]
    sys.stdout.buffer.flush()


def _is_mail_file(word: str) -> bool:
    """This finds the message among arguments that cannot be parsed."""
    with suppress(OSError):
        if Path(word).is_file():
            with Path(word).open("rb") as file:
                return starts_with_headers(file.read(io.DEFAULT_BUFFER_SIZE))
    return False


def _report(error: BaseException) -> None:
    cause = error.text(flags=True) if isinstance(error, Notice) else repr(error)
    with suppress(OSError):
        say(f"error: {cause} The message is passed on unchanged.")


def _verdict(given: Namespace, message: bytes) -> str:
    from naively.apps.cli import flags
    from naively.base.keywords import RowKeywords
    from naively.classifier import model_of
    from naively.inputs import reads_mail
    from naively.io.memory import COLUMNS
    from naively.io.message import message_row, whole_text

    options = {name: getattr(given, name) for name in _FOR_TABLES} | flags.reading(given)
    for name, value in options.items():
        if value and name != "encoding" and (name, value) != ("format", "mail"):
            raise NaivelyError(Message("{} does not apply with {}.", Option(name), _FLAG))
    classifier = flags.load(given)
    model = model_of(classifier)
    model.target.require_one_label(_FLAG)
    raw = next(messages(io.BytesIO(message), one=True))
    if (columns := reads_mail(model)) == ():
        cells = {str(model.schema.only_text): whole_text(raw, given.encoding)}
    else:
        cells = message_row(raw, columns or COLUMNS, given.encoding)
    if absent := model.read_one(cells).absent:
        raise NaivelyError(f"{given.model} reads {absent[0]!r}, which mail does not have.")
    answer = classifier.predict_one(cells, **flags.keywords(given, RowKeywords))
    return _header_value(answer.label, answer.probability)


def _header_value(label: object, probability: float) -> str:
    """As in `spam; probability=0.9987`. A class that is not plain ASCII is an encoded word."""
    from email.charset import Charset

    name = "unsure" if label is None else str(label)
    if not (name.isascii() and name.isprintable()):
        name = Charset("utf-8").header_encode(name)
    return f"{name}; probability={probability:.4f}"


def _with_verdict(message: bytes, verdict: str | None) -> bytes:
    """The message with no header of ours but this one, which is first, below any envelope line."""
    at = message.find(b"\n") + 1 if message.startswith(b"From ") else 0
    line_end = b"\r\n" if re.compile(rb".*\r\n").match(message, at) else b"\n"
    # To procmail, a line with only a carriage return does not end the headers.
    blank = re.compile(rb"^(?:\n|%s)|\Z" % line_end, re.M)
    end = next(blank.finditer(message, at)).start()
    header = b"" if verdict is None else f"{_HEADER}: {verdict}".encode() + line_end
    return message[:at] + header + _OLD_VERDICT.sub(b"", message[at:end]) + message[end:]
