"""The words that Python, the runtime and a compiled program exchange.

A frame is these fields, the first block of each root, and then the words of the program.
"""

FAILURE, DETAIL, OTHER_DETAIL, TAPE, CAPACITY, TOP, ANSWER, SERVICE, SHARED = range(9)
FIRST_LOCAL, ROOT_COUNT, BLANK, PARTS, THREADS, PRIVATE, ROOTS = range(9, 16)

# A block's header is these fields, and then the address of each plane.
NEXT, BYTES, HELD, TOTAL, PLANES = range(5)

# What the runtime can be asked to do.
ALLOCATE, GROW, KEEP, RESTORE, RELEASE, FORK, SEPARATE = range(7)

# The words with which a parallel loop is forked: these fields, its sums, and what it reads.
WORDS, SUM_COUNT, START, STOP, SUMS = range(5)
MIN_PARALLEL_WORK = 2**20  # statements, below which starting threads does not pay

OUT_OF_MEMORY = -1  # a value of FAILURE; the program's own failures count from 1

# A finished run leaves its tape and some large blocks at SHARED, to spare the next its page faults.
MAX_SPARE_WORDS = 2**25
SPARE_BLOCKS, MIN_SPARE_BYTES, MAX_SPARE_BYTES = 8, 2**16, 2**24
