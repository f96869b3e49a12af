"""A video file as a dataset without labels."""

import os
import threading
import zlib
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from useg.datasets import files
from useg.datasets.base import Dataset, Frame, Item
from useg.datasets.containers import is_cut_short
from useg.errors import DamagedFileError, InputError
from useg.recipe import MAX_FRAMES, Size

_KEPT_FRAMES = 24  # the history of an image, and room for threads that run a little out of order

# FFmpeg's "quiet". OpenCV reads this once, when it first opens a video.
os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")


class Video(Dataset):
    """Every frame is an image. Reading is fastest in order."""

    def items(self, limit: int | None = None) -> list[Item]:
        # The header's frame count is an estimate in many containers.
        capture = _open(self.root)
        frames: list[Frame] = []
        while len(frames) != limit and capture.grab():
            frames.append(Frame(f"{self.root.stem}_{len(frames):06}", self.root.name, len(frames)))
        if not frames:
            raise _unreadable(self.root)
        if len(frames) != limit and is_cut_short(self.root):
            raise InputError(
                f"The video {self.root} is cut short after {len(frames)} frames. "
                f"Copy it again, or pass --limit {max(len(frames) - 1, 1)} to use what is there."
            )
        return [
            Item(frame, self.root.stem, tuple(frames[max(0, index - MAX_FRAMES) : index][::-1]))
            for index, frame in enumerate(frames)
        ]

    def read_image(self, frame: Frame) -> np.ndarray:
        return _decoder(self.root).read(frame.index or 0)

    def image_size(self, frame: Frame) -> Size:
        return _decoder(self.root).size


class _Decoder:
    """Exact access to frames by index.

    OpenCV's seeking can land on another frame, so this decodes forwards and keeps the latest
    frames. It seeks only to a frame that it has seen before and can recognise.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._capture = _open(path)
        self._position = 0  # of the frame that is decoded next
        self._kept: dict[int, np.ndarray] = {}
        self._marks: dict[int, tuple[float, int]] = {}
        self._lock = threading.Lock()
        self.size = _size(self._capture)

    def read(self, index: int) -> np.ndarray:
        with self._lock:
            if index not in self._kept and index < self._position:
                self._rewind(index - MAX_FRAMES)
            while index not in self._kept:
                self._advance(keep=index - self._position < _KEPT_FRAMES)
            frame = self._kept[index]
        return cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)

    def _advance(self, keep: bool) -> None:
        found, frame = self._capture.read() if keep else (self._capture.grab(), None)
        if not found:
            position = self._position
            self._restart()
            raise DamagedFileError(f"Cannot decode frame {position} of {self._path}. Replace it.")
        if frame is not None:
            self._marks[self._position] = self._mark(frame)
            self._kept[self._position] = frame
            if len(self._kept) > _KEPT_FRAMES:
                del self._kept[next(iter(self._kept))]
        self._position += 1

    def _rewind(self, index: int) -> None:
        """Go to `index + 1` or before."""
        self._kept.clear()
        seen = max((seen for seen in self._marks if seen <= index), default=None)
        if seen is not None and self._capture.set(cv2.CAP_PROP_POS_FRAMES, seen):
            found, frame = self._capture.read()
            if found and self._mark(frame) == self._marks[seen]:
                self._kept[seen] = frame
                self._position = seen + 1
                return
        self._restart()

    def _restart(self) -> None:
        self._capture = _open(self._path)
        self._position = 0

    def _mark(self, frame: np.ndarray) -> tuple[float, int]:
        """What identifies the frame that was just decoded: its time and a checksum."""
        return self._capture.get(cv2.CAP_PROP_POS_MSEC), zlib.crc32(frame[::8].tobytes())


_opening = threading.Lock()


def _decoder(path: Path) -> _Decoder:
    """One decoder a file and process, so that each stage goes on from where the last one was."""
    try:
        status = path.stat()
    except OSError as error:
        raise _unreadable(path) from error
    with _opening:
        return _cached_decoder(path.absolute(), status.st_size, status.st_mtime_ns)


@lru_cache(maxsize=2)
def _cached_decoder(path: Path, *_version: int) -> _Decoder:
    return _Decoder(path)


def _open(path: Path) -> cv2.VideoCapture:
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    # FFmpeg would read a relative name with a colon as a URL.
    capture = cv2.VideoCapture(str(path.absolute()), cv2.CAP_FFMPEG)
    if not capture.isOpened():
        raise _unreadable(path)
    capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
    height, width = _size(capture)
    files.check_size(path, height * width)
    return capture


def _size(capture: cv2.VideoCapture) -> Size:
    return int(capture.get(cv2.CAP_PROP_FRAME_HEIGHT)), int(capture.get(cv2.CAP_PROP_FRAME_WIDTH))


def _unreadable(path: Path) -> InputError:
    return InputError(f"Cannot decode the video {path}. Copy it again, or convert it to H.264 MP4.")
