"""The running server: gRPC for senders and REST for operators, in one process."""
