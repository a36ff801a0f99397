"""The errors that sidecode raises. Each message is one line that names the cause."""


class SidecodeError(Exception):
    """The base of them all."""


class InputError(SidecodeError, ValueError):
    """An array, a file or an option that cannot be used as it is."""


class LimitError(InputError):
    """A request past a stated limit."""


class UnknownNameError(SidecodeError, LookupError):
    """The server holds nothing under that name."""


class NameTakenError(SidecodeError):
    """The name exists, and replacing it was not asked for."""


class AccessError(SidecodeError):
    """The token is missing, or the server does not know it."""


class ForbiddenError(SidecodeError):
    """The token does not allow this."""


class ProtocolError(SidecodeError):
    """The other end sent something that the protocol does not allow."""


class UnavailableError(SidecodeError, ConnectionError):
    """The server cannot be reached, or cannot serve now."""


class BusyError(UnavailableError):
    """The server has all the work that it takes at once. Senders wait and try again."""
