from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest

from useg.datasets import open_dataset, video
from useg.datasets.base import Frame
from useg.datasets.containers import is_cut_short
from useg.errors import DamagedFileError, InputError

LENGTH = 90
OpenCvCapture = cv2.VideoCapture


@pytest.fixture(params=[("mp4", "mp4v"), ("avi", "MJPG"), ("mkv", "mp4v")], ids=lambda k: k[0])
def dataset(request, tmp_path):
    """A red video in which frame i has a white bar at column 2i."""
    suffix, codec = request.param
    path = tmp_path / f"drive.{suffix}"
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*codec), 15, (2 * LENGTH, 32))
    for index in range(LENGTH):
        frame = np.full((32, 2 * LENGTH, 3), (0, 0, 255), np.uint8)
        frame[:16, 2 * index : 2 * index + 2] = 255
        writer.write(frame)
    writer.release()
    return open_dataset("images", path, "val")


def shown(dataset, frame):
    return dataset.read_image(frame)[:16, :, 1].sum(0).argmax() // 2


def test_items(dataset):
    items = dataset.items()
    assert (len(items), items[7].name) == (LENGTH, "drive_000007")
    assert [frame.index for frame in items[7].history] == [6, 5, 4, 3, 2]
    assert dataset.items(3) == items[:3]
    assert [len(item.history) for item in items[:3]] == [0, 1, 2]
    image = dataset.read_image(items[0].frame)
    assert image.shape[:2] == dataset.image_size(items[0].frame) == (32, 2 * LENGTH)
    np.testing.assert_allclose(image[28, 100], (255, 0, 0), atol=8)


def test_any_order_from_several_threads_is_exact(dataset):
    frames = [item.frame for item in dataset.items()]
    order = np.random.default_rng(0).permutation(LENGTH).tolist()
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda index: shown(dataset, frames[index]), order)) == order


def test_a_seek_that_misses_is_noticed(dataset, monkeypatch):
    class Missing:
        def __init__(self, *arguments):
            self.capture = OpenCvCapture(*arguments)

        def __getattr__(self, name):
            return getattr(self.capture, name)

        def set(self, setting, value):
            return self.capture.set(setting, value + (setting == cv2.CAP_PROP_POS_FRAMES))

    monkeypatch.setattr(cv2, "VideoCapture", Missing)
    frames = [item.frame for item in dataset.items()]
    order = [*range(LENGTH), 40, 20]
    assert [shown(dataset, frames[index]) for index in order] == order


def test_going_over_a_batch_again_does_not_start_from_the_beginning(dataset, monkeypatch):
    items = dataset.items()
    dataset.image_size(items[0].frame)
    monkeypatch.setattr(video, "_open", None)
    for item in items + items[40:]:
        for frame in item.frame, *item.history:
            assert shown(dataset, frame) == frame.index


def test_a_frame_past_the_end(dataset):
    with pytest.raises(DamagedFileError, match=f"frame {LENGTH} of"):
        dataset.read_image(Frame("late", dataset.root.name, LENGTH))
    assert shown(dataset, dataset.items(1)[0].frame) == 0


def test_a_video_that_is_cut_short_is_refused_unless_the_limit_comes_first(dataset):
    whole = dataset.root.read_bytes()
    dataset.root.write_bytes(whole + b"a camera's own notes")
    assert len(dataset.items()) == LENGTH
    dataset.root.write_bytes(whole[: len(whole) // 2])
    assert is_cut_short(dataset.root)
    if dataset.root.suffix != ".mp4":  # whose index was at its end
        with pytest.raises(InputError, match=r"cut short after \d+ frames.*--limit"):
            dataset.items()
        assert len(dataset.items(10)) == 10


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"\0\0\0\x08ftyp\0\0\0\x01mdat" + (2**33).to_bytes(8), True),
        (b"\0\0\0\x08ftyp\0\0\0\0mdat to the end", False),
        (b"RIFF\xff\xff\xff\xffAVI piped", False),
        (b"\x1a\x45\xdf\xa3\x80\x18\x53\x80\x67\x01" + b"\xff" * 7 + b"live", False),
    ],
)
def test_lengths_that_are_large_or_left_open(tmp_path, content, expected):
    (tmp_path / "video").write_bytes(content)
    assert is_cut_short(tmp_path / "video") == expected


def test_an_unreadable_video_prints_nothing(dataset, capfd):
    dataset.root.write_bytes(dataset.root.read_bytes()[:300])
    with pytest.raises(InputError, match="Cannot decode the video"):
        dataset.items()
    assert capfd.readouterr() == ("", "")
