"""The words that Python, the runtime and a compiled program exchange.

A frame is these fields, the first block of each root, and then the words of the program.
"""

FAILURE, DETAIL, OTHER_DETAIL, TAPE, CAPACITY, TOP, ANSWER, SERVICE, SHARED = range(9)
FIRST_LOCAL, ROOT_COUNT, BLANK, ROOTS = range(9, 13)

# A block's header is these fields, and then the address of each plane.
NEXT, BYTES, HELD, PLANES = range(4)

# What the runtime can be asked to do.
ALLOCATE, GROW, KEEP, RESTORE, RELEASE = range(5)

OUT_OF_MEMORY = -1  # a value of FAILURE; the program's own failures count from 1
MAX_SPARE_WORDS = 2**25  # of a finished tape that is kept, to spare the next one its page faults
