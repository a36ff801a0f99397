"""A private certificate authority, for a fleet that has none."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

import trustme

from sidecode_core.errors import InputError

LOOPBACK = ("localhost", "127.0.0.1", "::1")

_LIFETIME = timedelta(days=825)  # The longest that Apple's systems accept.
_CLOCK_SLACK = timedelta(days=1)


def write_certificates(folder: Path, hosts: Sequence[str]) -> dict[str, Path]:
    """The authority's key is thrown away, so it vouches for this one server and never another."""
    paths = {"ca": folder / "ca.pem", "cert": folder / "server.pem", "key": folder / "server.key"}
    if taken := [path for path in paths.values() if path.exists()]:
        raise InputError(f"{taken[0]} exists: senders may trust it, so choose another folder")
    authority = trustme.CA(organization_name="sidecode", organization_unit_name="authority")
    start = datetime.now(UTC) - _CLOCK_SLACK
    try:
        server = authority.issue_cert(
            *hosts,
            *LOOPBACK,
            organization_name="sidecode",
            organization_unit_name="server",
            not_before=start,
            not_after=start + _LIFETIME,
        )
    except ValueError as fault:
        raise InputError(f"a host is neither a name nor an IP address: {fault}") from None
    try:
        folder.mkdir(parents=True, exist_ok=True)
        paths["key"].touch(0o600, exist_ok=False)
        server.private_key_pem.write_to_path(paths["key"])
        server.cert_chain_pems[0].write_to_path(paths["cert"])
        authority.cert_pem.write_to_path(paths["ca"])
    except OSError as fault:
        raise InputError(f"cannot write to {folder}: {fault.strerror}") from None
    return paths
