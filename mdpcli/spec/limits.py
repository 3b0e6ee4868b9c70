"""How large a spec may be. Each limit is far above real use, and is checked before the work that it guards."""

FILE_BYTES = 128 * 2**20
POLICY_FILE_BYTES = 2**30  # The JSON of a solution has several entries for each state.
NESTING = 50
ALIAS_EXPANSION = 5_000_000  # Values that aliases and merge keys stand for.
EXPRESSION_LENGTH = 2_000
EXPRESSION_DEPTH = 100
NUMBER_BITS = 20_000  # Of an exact numerator or denominator.
HORIZON = 10**7
TABLE_OUTCOMES = 20_000_000
REPEATS = 20  # Diagnostics shown for one code in one file.
