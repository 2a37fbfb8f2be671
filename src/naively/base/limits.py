"""The largest input that is accepted. Anything past these is refused before it is worked on."""

# Also bounds one row of a text file, which is how an unclosed quote is caught in bounded memory.
MAX_CELL_BYTES = 256 * 2**20
MAX_COLUMNS = 100_000
# The highest feature number in a sparse file: room for features hashed to 24 bits.
MAX_FEATURES = 2**24
# Rows times columns of one sheet, which is held in memory whole, empty cells included.
MAX_SHEET_CELLS = 100_000_000
# The numbers in one vector. Its covariance matrix holds the square of this.
MAX_VECTOR_WIDTH = 4096
MAX_CLASSES = 100_000
# The reasons that are given for one row.
MAX_REASONS = 100
# Levels of objects and lists inside one JSON row, or of parts inside a message.
MAX_NESTING = 32

# No message is refused, since it would stop a whole mailbox. What is past these is not parsed.
MAX_MESSAGE_BYTES = 8 * 2**20
MAX_MESSAGE_PARTS = 1000
MAX_HEADER_CHARS = 2000
# The body of one HTTP request.
MAX_BODY_BYTES = 8 * 2**20
# Rows times the classes or reasons that a reply gives for each.
MAX_REPLY_VALUES = 1_000_000
# A connection is closed once its client falls this many seconds behind this rate.
MAX_IDLE_SECONDS = 10
MIN_BYTES_A_SECOND = 500
