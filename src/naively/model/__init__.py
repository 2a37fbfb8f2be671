"""A model: its counts, the evidence that they give, the score, and the file."""

from naively.model.categories import Categories as Categories
from naively.model.evidence import Evidence as Evidence, Family as Family
from naively.model.evidence import LeftOut as LeftOut, Weighted as Weighted
from naively.model.model import Model as Model, Tuning as Tuning
from naively.model.shapes import Lexicon as Lexicon
from naively.model.tally import Classes as Classes, Feature as Feature, Plan as Plan
from naively.model.tally import Tally as Tally
from naively.model.target import Posterior as Posterior, Target as Target, target_of as target_of
from naively.model.tokenizer import Tokenizer as Tokenizer
from naively.model.vectors import Embedding as Embedding
from naively.model.vocabulary import TermTally as TermTally
