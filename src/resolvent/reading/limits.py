"""How large an input may be. Each limit lies well above real use; docs/file-format.md lists them."""

FILE_BYTES = 200_000
NAMES = 1_000
NAME_LENGTH = 100
EXPRESSION_LENGTH = 20_000
NESTING = 50
LITERAL_DIGITS = 1_000
LITERAL_EXPONENT = 1_000
# Python refuses to print an integer of more than 4,300 digits.
EXACT_DIGITS = 4_000
MAGNITUDE_DIGITS = 10_000
EXPONENT = 10**6
TOWER_HEIGHT = 4
DERIVATIVE_ORDER = 20
# A formula that uses others ends a long chain past this many terms, levels, levels of a constant, or
# means in one another.
CHAIN_SIZE, CHAIN_DEPTH, CHAIN_CONSTANT, CHAIN_MEANS = 500, 32, 9, 3
# Or past this many terms, if that is so many times the number of distinct ones.
DOUBLING_SIZE, DOUBLING_RATIO = 80, 5
# A first link with no more terms than this is pasted all the same.
SHORT_SIZE = 6
# A formula that holds a matrix or a size, and into which others are pasted.
MATRIX_CHAIN_SIZE = 5_000
# If such a formula is too long, a matrix with more values than this is taken for the cause.
MANY_ENTRIES = 100
# With the definitions that are not shared written out.
EXPANDED_SIZE = 50_000
EXPANDED_DEPTH = 100
CONSTANT_DEPTH = 14
# Calls of the file's own functions once all are pasted, and how deep they stand in one another.
PASTED_CALLS, PASTED_DEPTH = 5_000, 20
GRID_POINTS = 10**7
# Of a covariance that is given as a square matrix.
DENSE_ORDER = 5_000
