"""The bytes of .npy files, sound and unsound."""

import io

import numpy as np


def saved(values, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, np.asanyarray(values), version)
    return file.getvalue()


def with_header(text, data=bytes(16)):
    return b"\x93NUMPY\x01\x00" + len(text).to_bytes(2, "little") + text.encode() + data


def claiming(shape, descr="<f8"):
    return with_header(repr({"descr": descr, "fortran_order": False, "shape": shape}))


_CUBE = np.arange(7 * 40 * 150).reshape(7, 40, 150)  # A small chunk holds part of one plane.

SOUND = {
    "C order": saved(_CUBE.astype(np.float32)),
    "Fortran order": saved(np.asfortranarray(_CUBE)),
    "big-endian Fortran": saved(np.asfortranarray(_CUBE, ">f8")),
    "long rows": saved(_CUBE.reshape(2, -1).astype(np.uint16)),
    "no axes": saved(np.array(2.5, ">f2")),
    "empty": saved(np.zeros((3, 0), np.int8)),
    "version 2": saved([1.5, np.nan, -0.0], (2, 0)),
    "version 3": saved([1, 2], (3, 0)),
    "unpadded header": claiming((2,)),
}

# Each with words of its refusal.
UNSOUND = {
    "empty": (b"", "not in the .npy format"),
    "text": (b"1.0,2.0\n3.0,4.0\n", "not in the .npy format"),
    "pickled": (saved(np.array([{}, None])), "dtype object"),
    "complex": (saved([1j]), "dtype complex"),
    "records": (saved(np.zeros(2, "i4,f8")), "not supported"),
    "truncated": (saved(_CUBE)[:-1], "but 335,999 follow"),
    "two arrays": (saved([1]) * 2, "follow"),
    "claims 2^33 values": (claiming((1 << 33,)), "but 16 follow"),
    "claims 2^40 values": (claiming((1 << 40,)), "limit"),
    "nine axes": (claiming((2,) + (1,) * 8), "limit"),
    "negative lengths": (claiming((-1, -2)), "impossible shape"),
    "true for a length": (claiming((True, 2)), "impossible shape"),
    "unknown dtype": (claiming((2,), "<q9"), "damaged"),
    "empty dtype": (claiming((2,), ()), "damaged"),
    "claims a 4 GiB header": (b"\x93NUMPY\x02\x00\xff\xff\xff\xff{}", "damaged"),
    "open bracket": (with_header("{'descr': ("), "damaged"),
    "deep nesting": (with_header("-" * 9000 + "1"), "damaged"),
    "unhashable key": (with_header("{[]: 1}"), "damaged"),
}
