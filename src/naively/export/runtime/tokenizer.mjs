// Text into tokens and terms, by the rules of docs/reference/tokens.md.

// Tokens are a pattern over the kinds of the characters, in which an apostrophe is its own kind.
const WORD = "L[LM]*(?:'L[LM]*)*|SM*|FF?|[ET][TGM]*(?:JE[TGM]*)*";
const PUNCTUATION = "[P']M*";

const LETTER_VARIANTS = new Map([
  ["\u0131", "i"], // Turkish dotless i
  ["\u0671", "\u0627"], // Arabic alef wasla
  ["\u0629", "\u0647"], // teh marbuta
  ["\u06a9", "\u0643"], // Persian kaf
  ["\u0649", "\u064a"], // alef maksura
  ["\u06cc", "\u064a"], // Persian yeh
  ["\u0901", "\u0902"], // Devanagari candrabindu
]);
const [BREVE, DOT_ABOVE, TATWEEL, NUKTA] = "\u0306\u0307\u0640\u093c";
const ASCII_SPELLINGS = { æ: "ae", œ: "oe", ø: "o", đ: "d", ħ: "h", ł: "l" };

/** Whether writers often leave it out. `base` is the last character before it that is no mark. */
function isOptional(character, kind, base) {
  if (character >= "\u0300" && character <= "\u036f") {
    const isGreekOrCyrillic = base >= "\u0370" && base <= "\u052f";
    return isGreekOrCyrillic ? character !== BREVE : base === "i" && character === DOT_ABOVE;
  }
  const isSemitic = character >= "\u0590" && character <= "\u074f";
  return (isSemitic && kind === "M") || character === TATWEEL || character === NUKTA;
}

/** The word without its accents if that leaves only ASCII, or else as it is. */
function unaccented(word) {
  const bare = word
    .normalize("NFD")
    .replace(/[\u0300-\u036f]/g, "")
    .replace(/[æœøđħł]/g, (letter) => ASCII_SPELLINGS[letter]);
  return /^[a-z0-9][\0-\x7f]*$/.test(bare) ? bare : word;
}

const prefix = (word, length) => Array.from(word).slice(0, length).join("");

/** Whether `a` comes first by code points. The operator < compares UTF-16 units. */
function precedes(a, b) {
  let at = 0;
  while (at < a.length && a[at] === b[at]) at++;
  return (a.codePointAt(at) ?? -1) < (b.codePointAt(at) ?? -1);
}

export class Tokenizer {
  #settings;
  #unicode;
  #pattern;
  #stopWords;

  /** `settings` has the fields of the Tokenizer in naively/model/tokenizer.py. */
  constructor(settings, unicode) {
    this.#settings = settings;
    this.#unicode = unicode;
    this.#pattern = new RegExp(settings.punctuation ? `${WORD}|${PUNCTUATION}` : WORD, "g");
    this.#stopWords = new Set(this.#split(settings.stop_words.join(" ")).map(({ word }) => word));
  }

  /** Each token that is not a stop word, as { word, start, end } with its place in the text. */
  tokens(text) {
    return this.#split(text).filter(({ word }) => !this.#stopWords.has(word));
  }

  /** Calls `emit(term, ...positions)` for every term, with the positions of its tokens. */
  eachTerm(tokens, emit) {
    const words = tokens.map(({ word }) => word);
    if (this.#settings.characters) {
      this.#eachCharacterNgram(words, emit);
      this.#eachStemPair(words, emit);
    } else if (words.length) {
      this.#eachSingleTerm(words, emit);
      this.#eachNgram(words, emit);
    }
  }

  #split(text) {
    const { characters, kinds, origins } = this.#decomposed(text);
    return Array.from(kinds.matchAll(this.#pattern), ({ index, 0: { length } }) => {
      const last = origins[index + length - 1];
      return {
        word: this.#unicode.compose(characters.slice(index, index + length)),
        start: origins[index],
        // Dropped characters belong to the token before them.
        end: Math.max(origins[index + length], last + (text.codePointAt(last) > 0xffff ? 2 : 1)),
      };
    });
  }

  /** The folded characters that count, their kinds, and where in the text each came from. */
  #decomposed(text) {
    const mergesVariants = this.#settings.version >= 2;
    const [characters, kinds, origins] = [[], [], []];
    let [origin, base, inEmoji] = [0, " ", false];
    for (const written of text) {
      for (const [folded, kind] of this.#unicode.fold(written)) {
        if (kind === "I" || ("JG".includes(kind) && !inEmoji)) continue;
        inEmoji = "ETG".includes(kind);
        if (mergesVariants && isOptional(folded, kind, base)) continue;
        const character = (mergesVariants && LETTER_VARIANTS.get(folded)) || folded;
        if (kind !== "M") base = character;
        characters.push(character);
        kinds.push(character === "'" ? character : kind);
        origins.push(origin);
      }
      origin += written.length;
    }
    origins.push(origin);
    return { characters, kinds: kinds.join(""), origins };
  }

  #eachSingleTerm(words, emit) {
    const settings = this.#settings;
    words.forEach((word, at) => {
      emit(word, at);
      if (at < settings.opening) emit(`^${word}`, at);
      const stem = settings.stem ? prefix(word, settings.stem) : word;
      if (stem !== word) emit(`${stem}-`, at);
      const bare = settings.unaccented ? unaccented(word) : word;
      if (bare !== word) emit(bare, at);
    });
  }

  #eachNgram(words, emit) {
    const { ngrams, markers } = this.#settings;
    const marked = markers ? ["<s>", ...words, "</s>"] : words;
    const positions = markers ? [0, ...words.keys(), words.length - 1] : [...words.keys()];
    for (let n = 2; n <= ngrams; n++) {
      for (let at = 0; at + n <= marked.length; at++) {
        emit(marked.slice(at, at + n).join(" "), ...positions.slice(at, at + n));
      }
    }
  }

  #eachCharacterNgram(words, emit) {
    const { min_characters: shortest, characters: longest } = this.#settings;
    words.forEach((word, position) => {
      for (let n = shortest; n <= longest; n++) {
        const padded = Array.from(n > 1 ? `_${word}_` : word);
        for (let at = 0; at + n <= padded.length; at++) {
          emit(padded.slice(at, at + n).join(""), position);
        }
      }
    });
  }

  #eachStemPair(words, emit) {
    const stems = words.map((word) => prefix(word, this.#settings.stem));
    stems.forEach((stem, at) => {
      stems.slice(at + 1, at + 1 + this.#settings.pair_window).forEach((other, gap) => {
        emit(precedes(stem, other) ? `${stem} ${other}` : `${other} ${stem}`, at, at + 1 + gap);
      });
    });
  }
}
