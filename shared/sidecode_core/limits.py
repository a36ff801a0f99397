"""Every width and limit of the protocol."""

PROTOCOL_VERSION = 2

MAX_DIMENSIONS = 8
MAX_VALUES = 1 << 34
MAX_VARIABLES = 4096
MAX_LABEL_BYTES = 1 << 26
MAX_SIDES = 32
MAX_NAME_LENGTH = 200
MAX_OPEN_BYTES = 1 << 20  # Only a long list of rows comes near it.
MAX_PREDICTION_BYTES = 1 << 28  # In one transfer.

CHUNK_VALUES = 1 << 22
RACE_CHUNK_VALUES = 1 << 18
LEAST_ROWS = 16  # With a named model, chunks are of whole rows if so many fit in one.
# About so many values are in flight at once, and earn so many round trips.
WAVE_VALUES = 16_000_000
ROUNDS_PER_WAVE = 64
ONE_WAVE_VALUES = 1 << 23  # Decoding all of a larger array at once would take too much memory.
LEAST_POLAR_ROUNDS = 10  # A chunk that is allowed fewer goes by the direct coder.

# gRPC over HTTP/2 without TLS: a message's prefix, frame header and two window updates.
FRAMING_BYTES = 40
PART_BYTES = 1 << 21  # Half of what a default gRPC channel accepts.
