"""Whether a video file is as long as it says. OpenCV takes an early end for the real one."""

from pathlib import Path
from typing import BinaryIO

_MATROSKA = b"\x1a\x45\xdf\xa3"
_FIRST_BOXES = (b"ftyp", b"moov", b"wide", b"free")  # of MP4 and QuickTime


def is_cut_short(path: Path) -> bool:
    """False for streams that state no length, such as MPEG-TS or a recording never closed."""
    with path.open("rb") as file:
        start = file.read(8)
        file.seek(0)
        if start.startswith(b"RIFF"):
            end = _avi_end(file)
        elif start.startswith(_MATROSKA):
            end = _matroska_end(file)
        else:
            end = _mp4_end(file) if start.endswith(_FIRST_BOXES) else 0
    return end > path.stat().st_size


def _avi_end(file: BinaryIO) -> int:
    while (head := file.read(8)).startswith(b"RIFF") and not head.endswith(b"\xff" * 4):
        size = int.from_bytes(head[4:], "little")
        file.seek(size, 1)
    return file.tell() - len(head)


def _matroska_end(file: BinaryIO) -> int:
    for _ in ("header", "segment"):
        first = file.read(5)[4:] or b"\x80"  # an id, then a size whose zeros count its other bytes
        extra = 8 - first[0].bit_length()
        unknown = (1 << 7 * (extra + 1)) - 1
        size = int.from_bytes(first + file.read(extra)) & unknown
        if size == unknown:
            return 0
        file.seek(file.tell() + min(size, 2**40))
    return file.tell()


def _mp4_end(file: BinaryIO) -> int:
    """Where the pictures end. Cameras put anything after them."""
    end = place = 0
    while len(head := file.read(16)) >= 8:
        size = int.from_bytes(head[:4])
        size = int.from_bytes(head[8:]) if size == 1 else size
        if not 8 <= size < 2**40:
            break
        place = file.seek(place + size)
        end = place if head[4:8] == b"mdat" else end
    return end
