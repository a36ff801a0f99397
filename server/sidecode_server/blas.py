"""The decoders' matrices are small, and their chunks already run on threads of their own."""

from contextlib import AbstractContextManager

import scipy.linalg  # noqa: F401  It brings a second BLAS, which must be loaded to be found.
from threadpoolctl import ThreadpoolController

_LIBRARIES = ThreadpoolController()


def one_blas_thread() -> AbstractContextManager[object]:
    """For the whole process. Left to use every core, BLAS doubles the time of a small transfer."""
    limits: AbstractContextManager[object] = _LIBRARIES.limit(limits=1, user_api="blas")
    return limits
