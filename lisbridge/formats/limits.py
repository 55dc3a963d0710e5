"""How much one file may hold, and unpacking that stops there."""

import gzip
import io
import zipfile
import zlib

from lisbridge.errors import Unreadable

MB = 1 << 20
MAX_BYTES = 128 * MB  # packed or unpacked
MAX_CELLS = 5_000_000
MAX_ROWS = 1_000_000
MAX_TAGS = 5_000_000
MAX_MEMBERS = 2_000
GZIP = b"\x1f\x8b"
ZIP = (b"PK\x03\x04", b"PK\x07\x08", b"PK00PK\x03\x04")  # Bio-Rad starts with a split marker
OTHER_ARCHIVE = (
    "The archive is neither XLSX nor RDML. Export the results as one of those, or as text."
)
DAMAGE = (OSError, EOFError, zlib.error, zipfile.BadZipFile, RuntimeError, ValueError)


def check(count: int, limit: int, things: str) -> None:
    if count > limit:
        raise Unreadable(f"The file is over the limit of {limit:,} {things}. Split it.")


def gunzip(data: bytes) -> bytes:
    try:
        with gzip.open(io.BytesIO(data)) as packed:
            data = packed.read(MAX_BYTES + 1)
    except DAMAGE as error:
        raise Unreadable(f"The gzip file is damaged or incomplete: {error}.") from None
    check(len(data), MAX_BYTES, "bytes unpacked")
    return data


def unzip(data: bytes) -> dict[str, bytes]:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            members = archive.infolist()
            check(len(members), MAX_MEMBERS, "files in an archive")
            check(sum(member.file_size for member in members), MAX_BYTES, "bytes unpacked")
            # Only deflate is unpacked a piece at a time, which a false size needs.
            if any(member.compress_type > zipfile.ZIP_DEFLATED for member in members):
                raise Unreadable("The archive's compression is not the usual deflate.")
            return {m.filename: archive.open(m).read(m.file_size + 1) for m in members}
    except DAMAGE as error:
        raise Unreadable(f"The workbook or archive is damaged or incomplete: {error}.") from None
