"""Limits on a kernel's source, far above real use, so that no compilation takes long or fills the memory."""

MAX_INLINING_DEPTH = 40
#: Statements walked for one kind of core, counting a helper once for each call.
MAX_STATEMENTS = 50_000
#: Items in a sequence, counting those of the sequences inside it.
MAX_ITEMS = 1 << 17
#: Bits of an integer that Python computes at compile time.
MAX_BITS = 4096
