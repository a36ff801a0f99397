"""A transfer that a test drives message by message, with the chunks uncompressed."""

import queue

import grpc

from sidecode.options import make_request
from sidecode_core.v1.lattice_pb2 import Direct
from sidecode_core.v1.transfer_pb2 import Down, Seal, Up


class Stream:
    """Takes messages or any bytes. Leaving the block cuts it."""

    def __init__(self, address, token=None):
        self._channel = grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)])
        self._outbox = queue.SimpleQueue()
        transfer = self._channel.stream_stream(
            "/sidecode.v1.Decoder/Transfer", response_deserializer=Down.FromString
        )
        metadata = [("authorization", f"Bearer {token}")] if token else None
        self.replies = transfer(iter(self._outbox.get, None), timeout=300, metadata=metadata)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.replies.cancel()
        self.write(None)
        self._channel.close()

    def write(self, message):
        """None ends the uplink in good order."""
        self._outbox.put(message.SerializeToString() if isinstance(message, Up) else message)

    def failure(self):
        """The name of the status that the stream ends with, and its text."""
        return self.replies.code().name, self.replies.details()


class Transfer(Stream):
    def __init__(self, address, values, sides=(), token=None, **keywords):
        super().__init__(address, token)
        keywords = {"name": "x", "lossless": True, "transfer_id": "key", **keywords}
        self.header = make_request(values, sides, **keywords).manifest.headers[0]
        self.chunks = range(len(self.header.boxes))
        self._values = values
        self._opening = self.header.message

    def message(self, chunk):
        values = self._values[self.header.boxes[chunk]]
        opening, self._opening = self._opening, None
        seal = Seal(digest=self.header.digest(chunk, values))
        return Up(open=opening, chunk=chunk, direct=Direct(raw=values.tobytes()), seal=seal)

    def send(self, chunks):
        """Their outcomes, each waited for."""
        outcomes = []
        for chunk in chunks:
            self.write(self.message(chunk))
            outcomes.append(next(self.replies).outcome)
        return outcomes
