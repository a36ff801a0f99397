"""A TCP relay on loopback that records what passes, and can stop or cut the uplink."""

import contextlib
import socket
import socketserver
import threading

from sidecode_core.network import Address

_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
_DATA_FRAME = 0


class Relay(socketserver.ThreadingTCPServer):
    """After `stall_after` bytes, its first connection carries no more up, until `cut`."""

    daemon_threads = True

    def __init__(self, target, stall_after=None):
        super().__init__(("127.0.0.1", 0), socketserver.BaseRequestHandler)
        self.address = str(Address(*self.server_address))
        self.up, self.down = bytearray(), bytearray()
        self.stalled = threading.Event()
        self._cut = threading.Event()
        self._target = Address.parse(target)
        self._stall_after = stall_after

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.cut()
        self.shutdown()
        self.server_close()

    def cut(self):
        self._cut.set()

    def finish_request(self, sender, _):
        stall_after, self._stall_after = self._stall_after, None
        with contextlib.suppress(OSError), socket.create_connection(self._target) as server:
            for end in (sender, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            downward = (server, sender, self.down)
            threading.Thread(target=self._copy, args=downward, daemon=True).start()
            self._copy(sender, server, self.up, stall_after)

    def _copy(self, source, sink, record, stall_after=None):
        with contextlib.suppress(OSError):
            while data := source.recv(16384):
                if stall_after is not None and len(record) >= stall_after:
                    self.stalled.set()
                    self._cut.wait()
                    break
                record += data
                sink.sendall(data)
        for end in (source, sink):
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


def message_bytes(traffic):
    """The total length of the gRPC messages in one direction of an HTTP/2 connection.

    The first stream is left out: it is the health check that `connect` makes.
    """
    frames, body = bytes(traffic).removeprefix(_PREFACE), b""
    while frames:
        length, kind, stream = int.from_bytes(frames[:3]), frames[3], int.from_bytes(frames[5:9])
        if kind == _DATA_FRAME and stream != 1:
            body += frames[9 : 9 + length]
        frames = frames[9 + length :]
    total = 0
    while body:
        length = int.from_bytes(body[1:5])
        total, body = total + length, body[5 + length :]
    return total
