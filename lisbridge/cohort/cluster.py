"""Runs joblib's work on a Dask cluster instead of this machine's cores."""

from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

from joblib import parallel_config

from lisbridge.errors import LisbridgeError


@contextmanager
def cluster(address: str | None, *, plain_text: bool = False) -> Iterator[None]:
    """With no address it changes nothing. The workers need lisbridge and the plugin installed."""
    if not address:
        yield
        return
    try:
        from distributed import Client
    except ImportError:
        raise LisbridgeError("--scheduler needs Dask: pip install 'lisbridge[dask]'.") from None
    try:
        url = urlsplit(address if "://" in address else f"tcp://{address}")
        if not (
            plain_text or url.scheme == "tls" or url.hostname in ("localhost", "127.0.0.1", "::1")
        ):
            raise LisbridgeError(
                f"Patients' results would go to {address} unencrypted. Use a tls:// address, with "
                "the certificates in Dask's own configuration, or pass --plain-text."
            )
        client = Client(url.geturl(), timeout=10)  # type: ignore[no-untyped-call]
    except (OSError, TypeError, ValueError) as error:
        raise LisbridgeError(f"No Dask scheduler answers at {address}: {error}") from error
    with client:
        if not client.nthreads():  # type: ignore[no-untyped-call]
            raise LisbridgeError(f"The Dask scheduler at {address} has no workers.")
        with parallel_config(backend="dask"):
            yield
