"""The tokenizer in plain Python, written from docs/tokens.md: the oracle for the kernel."""

import unicodedata
from collections import Counter
from functools import cache

import regex

from naively.text.tokenizer import OPENING_GROUP, STEM_GROUP, Tokenizer

# Each character gets a letter for its kind, and the tokens are a pattern over those letters.
KINDS = {
    " ": r"\u200b",
    "J": r"\u200d",
    "G": r"[\U000e0020-\U000e007f]",
    "-": r"\p{Default_Ignorable_Code_Point}",
    "T": r"\p{Emoji_Modifier}",
    "F": r"\p{Regional_Indicator}",
    "E": r"\p{Extended_Pictographic}",
    "'": r"'",
}
SPECIAL = regex.compile("|".join(f"({pattern})" for pattern in KINDS.values()))
UNSPACED = regex.compile(
    r"[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Bopomofo}\p{Yi}\p{Line_Break=SA}"
    r"\U00020000-\U0003ffff]"
)
WORDS = r"L[LM]*('L[LM]*)*|SM*|FF?|[ET][TGM]*(JE[TGM]*)*"
PUNCTUATION = r"|[P']M*"


@cache
def kind(character):
    if special := SPECIAL.match(character):
        return list(KINDS)[special.lastindex - 1]
    category = unicodedata.category(character)
    if category[0] in "LN" or category == "Cn":
        return "S" if category != "Nd" and UNSPACED.match(character) else "L"
    return "P" if category == "Co" else {"M": "M", "P": "P", "S": "P"}.get(category[0], " ")


@cache
def folded(character):
    if unicodedata.category(character) == "Cs":
        return "\ufffd"
    if unicodedata.normalize("NFC", character) in "‘’´":
        return "'"
    lower = unicodedata.normalize("NFKD", character).casefold()
    return unicodedata.normalize("NFKD", lower).replace("ʼ", "'")


def normalised(text):
    kept = [" "]
    for character in "".join(map(folded, text)):
        stray = kind(character) in "JG" and kind(kept[-1]) not in "ETG"
        if kind(character) != "-" and not stray:
            kept.append(character)
    return unicodedata.normalize("NFC", "".join(kept))


def split(text, punctuation):
    text = normalised(text)
    found = regex.finditer(WORDS + PUNCTUATION * punctuation, "".join(map(kind, text)))
    return [text[match.start() : match.end()] for match in found]


def tokens(tokenizer: Tokenizer, text):
    stopped = set(split(" ".join(tokenizer.stop_words), tokenizer.punctuation))
    return [token for token in split(text or "", tokenizer.punctuation) if token not in stopped]


def terms(tokenizer: Tokenizer, text):
    kept = tokens(tokenizer, text)
    marked = ["<s>", *kept, "</s>"] if tokenizer.markers and kept else kept
    ngrams = [
        " ".join(marked[i : i + n])
        for n in range(2, tokenizer.ngrams + 1)
        for i in range(len(marked) - n + 1)
    ]
    openings = [f"^{token}" for token in kept[: tokenizer.opening]]
    stems = [f"{token[: tokenizer.stem]}-" for token in kept if 0 < tokenizer.stem < len(token)]
    return kept + ngrams + openings + stems


def bag(tokenizer: Tokenizer, text, presence):
    found = terms(tokenizer, text)
    return Counter(dict.fromkeys(found, 1) if presence else found)


def group(term):
    if " " in term or len(term) == 1:
        return term.count(" ")
    return OPENING_GROUP if term[0] == "^" else STEM_GROUP if term[-1] == "-" else 0
