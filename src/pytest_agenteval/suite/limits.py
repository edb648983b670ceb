"""Every limit on what users and their agents may bring. docs/limits.md explains them."""

MB = 1_000_000

MAX_FILE_BYTES = 500 * MB  # for a workbook, once unpacked
MAX_CASES = 1_000_000
MAX_REPEATS = 10_000
MAX_COLUMNS = 16_384  # as in Excel
MAX_NESTING = 64
MAX_YAML_VALUES = 5_000_000  # an alias counts as all that it stands for
MAX_ATTACHMENT_BYTES = 50 * MB
MAX_PROBLEMS = 500  # after which the rest of a suite's cases are not checked
MAX_PROBLEMS_PER_FILE = 50
MAX_OUTPUT_CHARS = 20_000_000
MAX_REGEX_SECONDS = 2.0
