"""The words that Python, the runtime and a compiled program exchange.

A frame is these fields, the first block of each root, and then the words of the program.
"""

FAILURE, DETAIL, OTHER_DETAIL, TAPE, CAPACITY, TOP, ANSWER, SERVICE, SHARED = range(9)
FIRST_LOCAL, ROOT_COUNT, BLANK, PARTS, THREADS, PRIVATE, TEAMS, ROOTS = range(9, 17)

# A block's header is these fields, and then the address of each plane.
NEXT, BYTES, HELD, TOTAL, PLANES = range(5)

# What the runtime can be asked to do.
ALLOCATE, GROW, KEEP, RESTORE, RELEASE, FORK, SEPARATE = range(7)

# The words with which a parallel loop is forked: these fields, its sums, and what it reads.
WORDS, SUM_COUNT, MODE, START, STOP, SUMS = range(6)
ONCE, PAUSES, RESUMES = range(3)  # a MODE: the threads' memory may wait in TEAMS for backward
# A team is these fields, and then a frame for each thread. All have the same size.
FUNCTION, FRAME_BYTES, MEMBERS, EARLIER_TEAM = range(4)
MIN_PARALLEL_WORK = 2**18  # statements, below which threads do not pay

LANES = 16  # trips that run together: several vectors, so that one works while another waits
MAX_SPARSE_WORDS = 2**22  # of tape, beyond which loops no longer list the trips that mattered

STAGGER = 576  # bytes between planes, which would compete for cache sets at whole pages apart

OUT_OF_MEMORY, NOT_A_NUMBER = -1, -2  # values of FAILURE; the program's own failures count from 1

# A finished run leaves its tape and some large blocks at SHARED, to spare the next its page faults.
MAX_SPARE_WORDS = 2**25
SMALL_TAPES, MAX_SMALL_WORDS = 7, 2**20  # further ones, for threads
SPARE_BLOCKS, MIN_SPARE_BYTES, MAX_SPARE_BYTES = 8, 2**16, 2**24
