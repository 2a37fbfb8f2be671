"""Whole commands on the IMDB reviews, beside fastText and beside another version of naively."""

from __future__ import annotations

import json
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from timing.inputs import Inputs
from timing.measure import (
    Clock,
    Cost,
    Line,
    Trial,
    duration,
    gain,
    megabytes,
    process,
    rise,
    within,
)

NAIVELY = sys.executable, "-m", "naively"
FASTTEXT_OPTIONS = "-wordNgrams", 2, "-dim", 20, "-verbose", 0
# fastText splits only at spaces. This is the preparation that its tutorial gives, and is not timed.
_PUNCTUATION = re.compile(r"([.!?,'/()])")


class Contender:
    """A command that takes naively's arguments, with its own model files."""

    def __init__(self, name: str, program: tuple[object, ...], inputs: Inputs, *flags: str) -> None:
        self.program, self.flags, self.inputs = program, flags, inputs
        self.model = inputs.scratch / f"{name}.naively"

    def train(self, corpus: str = "imdb_train") -> Trial:
        rows = self.inputs.corpus_file(corpus)
        return process(
            *self.program, "train", rows, "--label", "label", "-o", self.model, *self.flags
        )

    def predict(self, rows: Path) -> Trial:
        return process(*self.program, "predict", self.model, rows)

    def learn(self, rows: Path) -> Trial:
        output = self.model.with_suffix(".learned")
        return process(*self.program, "learn", self.model, rows, "-o", output)

    def accuracy(self) -> float:
        rows = self.inputs.corpus_file("imdb_test")
        return json.loads(_output(*self.program, "test", self.model, rows, "--json"))["accuracy"]


class FastText:
    def __init__(self, program: str, inputs: Inputs) -> None:
        self.program, self.inputs = program, inputs
        self.model = inputs.scratch / "fasttext.bin"

    def lines(self, corpus: str, rows: int | None = None) -> Path:
        """The corpus in fastText's format, shuffled, since it learns rows in the order given."""
        path, table = self.inputs.scratch / f"{corpus}{rows}.txt", self.inputs.corpus(corpus)
        shuffled = sorted(table[:rows].to_pylist(), key=lambda row: row["text"][::-1])
        with path.open("w", encoding="utf-8") as file:
            for row in shuffled:
                words = _PUNCTUATION.sub(r" \1 ", row["text"].lower()).split()
                print(f"__label__{row['label']}", *words, file=file)
        return path

    def train(self, threads: int) -> Trial:
        files = "-input", self.lines("imdb_train"), "-output", self.model.with_suffix("")
        return process(self.program, "supervised", *files, *FASTTEXT_OPTIONS, "-thread", threads)

    def predict(self, rows: int | None = None) -> Trial:
        return process(self.program, "predict-prob", self.model, self.lines("imdb_test", rows))

    def accuracy(self) -> float:
        return float(_output(self.program, "test", self.model, self.lines("imdb_test")).split()[3])


def _output(*command: object) -> str:
    return subprocess.run(
        list(map(str, command)), capture_output=True, text=True, check=True
    ).stdout


def _both(cost: Cost) -> str:
    return f"{duration(cost.seconds)}, {megabytes(cost.peak)}"


def commands(inputs: Inputs, clock: Clock) -> Iterator[Line]:
    if not (program := shutil.which("fasttext")):
        raise SystemExit("This benchmark needs the `fasttext` command.")
    fasttext, sms = FastText(program, inputs), Contender("sms", NAIVELY, inputs)
    ours, plain = Contender("imdb", NAIVELY, inputs), Contender("plain", NAIVELY, inputs, "--plain")
    # Last in every list below, if there is one.
    peers = [Contender("peer", (inputs.peer,), inputs)] if inputs.peer else []
    review = inputs.csv("review", [inputs.corpus("imdb_test")[:1]])
    message = inputs.csv("one-sms", [inputs.corpus("sms_spam")[:1]])
    reviews = inputs.corpus_file("imdb_test")
    # This also compiles the bytecode that each of them needs.
    for contender in (sms, *peers):
        contender.train("sms_spam")()
        contender.predict(message)()
        contender.learn(message)()

    cost, of_plain, theirs, *earlier = clock.medians(
        ours.train(), plain.train(), fasttext.train(inputs.cores), *(p.train() for p in peers)
    )
    yield gain("`train`, 25,000 reviews", cost.seconds, "fastText", theirs.seconds)
    for peer in earlier:
        yield gain("… beside the peer version", cost.seconds, "peer", peer.seconds, 2.5)
        yield gain("… peak memory", cost.peak, "peer", peer.peak, 1.5, megabytes)
    yield Line("… with `--plain`", _both(of_plain), f"fastText: {_both(theirs)}")

    scores = [f"{each.accuracy():.2%}" for each in (ours, plain, fasttext, *peers)]
    others = zip(("plain", "fastText", "peer"), scores[1:], strict=False)
    yield Line("Accuracy on 25,000 more", scores[0], ", ".join(f"{n}: {s}" for n, s in others))
    size, their_size = ours.model.stat().st_size, fasttext.model.stat().st_size
    yield rise("The model's file", size, "fastText", their_size, 1, megabytes)
    compact = inputs.scratch / "compact.naively"
    _output(*NAIVELY, "export", ours.model, "--compact", "-o", compact)
    yield within("… compact", compact.stat().st_size, 10e6)

    cost, of_plain, theirs, *earlier = clock.medians(
        *(each.predict(reviews) for each in (ours, plain)),
        fasttext.predict(),
        *(peer.predict(reviews) for peer in peers),
    )
    yield gain("`predict`, 25,000 reviews", cost.seconds, "fastText", theirs.seconds, 2.5)
    yield rise("… peak memory", cost.peak, "fastText", theirs.peak, unit=megabytes)
    yield from (gain("… beside the peer version", cost.seconds, "peer", c.seconds) for c in earlier)
    yield Line("… with a plain model", _both(of_plain))

    small, cost, of_plain, theirs, learning, *earlier = clock.medians(
        sms.predict(message),
        *(each.predict(review) for each in (ours, plain)),
        fasttext.predict(1),
        ours.learn(review),
        *(trial for peer in peers for trial in (peer.predict(review), peer.learn(review))),
    )
    yield rise("`predict`, one review", cost.seconds, "an SMS model", small.seconds, 1.3)
    yield within("… peak memory", cost.peak, 200e6, f"fastText: {_both(theirs)}")
    yield from (Line("… the peer version", _both(peer)) for peer in earlier[:1])
    yield Line("… with a plain model", _both(of_plain))
    yield rise("`learn`, one review", learning.seconds, "`predict`, an SMS", small.seconds, 4)
    yield from (
        gain("… beside the peer version", learning.seconds, "peer", c.seconds) for c in earlier[1:]
    )


BENCHMARKS = {"commands": commands}
