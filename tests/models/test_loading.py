import hashlib
import json
import pickle
import subprocess
import sys
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
import torch
from PIL import Image

from useg.classes import CITYSCAPES, COCO, VIPER, ClassSet
from useg.errors import InputError
from useg.models.card import ModelCard, locate
from useg.models.loading import describe, load_model, save_model
from useg.models.naming import resolve_classes, usual_names
from useg.models.weights import read_weights
from useg.recipe import View
from useg.sampling.sampler import Sampler


@pytest.fixture
def folder(tiny, card, tmp_path):
    save_model(tiny(), card, tmp_path / "model")
    return tmp_path / "model"


@pytest.mark.parametrize(("half", "error"), [(False, 0), (True, 1e-3)])
def test_a_saved_model_loads_back(tiny, card, tmp_path, half, error):
    network = tiny().to(memory_format=torch.channels_last)
    save_model(network, card, tmp_path, half)
    loaded, loaded_card = load_model(str(tmp_path))
    assert loaded_card == card == ModelCard.model_validate_json(card.model_dump_json())
    assert loaded.architecture == network.architecture
    torch.testing.assert_close(
        loaded.state_dict(), network.state_dict(), rtol=error, atol=error / 1e4
    )


def test_describing_a_folder_needs_no_torch(folder):
    code = f"from useg.models.loading import describe; describe({str(folder)!r})"
    code += "; import sys; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "useg.models.card" in imported and "torch" not in imported


@pytest.mark.parametrize(
    ("name", "stride"), [("resnet50.pkl", 4), ("swin.pkl", 4), ("dinov2.pth", 14)]
)
def test_detectron2_checkpoints_give_their_authors_output(shared, name, stride):
    path = shared / "checkpoints" / name
    network, card = load_model(str(path))
    assert (
        card == describe(str(path)) == ModelCard(classes=CITYSCAPES, queries=12, mask_stride=stride)
    )
    image = np.array(Image.open(path.with_name("input.png")).convert("RGB"))
    [(class_logits, mask_logits)] = Sampler(network, card).samples(image, View(), [None])
    expected = np.load(path.with_suffix(".expected.npz"))
    np.testing.assert_allclose(class_logits, expected["class_logits"], atol=1e-4)
    np.testing.assert_allclose(mask_logits.transpose(2, 0, 1), expected["mask_logits"], atol=1e-4)


def test_depth_queries_and_classes_are_read_from_the_weights(shared, tmp_path):
    weights = read_weights(shared / "checkpoints/resnet50.pkl")
    for name, value in list(weights.items()):
        if ".res4.5." in name:
            weights |= {name.replace(".5.", f".{block}."): value for block in range(6, 23)}
        elif "query" in name or "class_embed" in name:
            weights[name] = torch.zeros(200 if "query" in name else 24, *value.shape[1:])
    torch.save({"model": weights}, tmp_path / "resnet101.pth")
    network, card = load_model(str(tmp_path / "resnet101.pth"))
    assert network.architecture.backbone.depths == (3, 4, 23, 3)
    assert (card.classes, card.queries) == (VIPER, 200)


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_a_pickle_of_arrays_is_read(tmp_path, protocol):
    content = {"model": {"a": np.arange(3, dtype=np.float32)}, "__author__": "someone"}
    (tmp_path / "m.pkl").write_bytes(pickle.dumps(content, protocol))
    assert read_weights(tmp_path / "m.pkl")["a"].tolist() == [0, 1, 2]


def test_a_training_checkpoint_is_read(tmp_path):
    layer = torch.nn.Linear(1, 1)
    trainer = {"optimizer": torch.optim.AdamW(layer.parameters()).state_dict()}
    trainer["hooks"] = {"rates": [np.float64(1e-4)], "best": np.int64(3)}
    torch.save(
        {"model": layer.state_dict(), "trainer": trainer, "iteration": 9}, tmp_path / "m.pth"
    )
    torch.testing.assert_close(read_weights(tmp_path / "m.pth"), dict(layer.state_dict()))


@pytest.mark.parametrize("suffix", [".pkl", ".pth"])
def test_code_in_a_checkpoint_does_not_run(tmp_path, suffix):
    class Marker:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    with (tmp_path / f"m{suffix}").open("wb") as file:
        (pickle.dump if suffix == ".pkl" else torch.save)({"model": {"a": Marker()}}, file)
    with pytest.raises(InputError, match="other than weights"):
        load_model(str(tmp_path / f"m{suffix}"))
    assert not (tmp_path / "ran").exists()


def test_a_backbone_alone_is_not_a_model(tmp_path):
    torch.save({"stem.conv1.weight": torch.zeros(8, 3, 7, 7)}, tmp_path / "m.pth")
    with pytest.raises(InputError, match=r"not a whole Mask2Former.*missing: query_decoder"):
        describe(str(tmp_path / "m.pth"))


@pytest.mark.parametrize("name", ["model.safetensors", "config.json"])
def test_a_truncated_file_is_named(folder, name):
    (folder / name).write_bytes((folder / name).read_bytes()[:200])
    with pytest.raises(InputError, match=name):
        load_model(str(folder))


def test_another_kind_of_model_is_refused(folder):
    (folder / "config.json").write_text(json.dumps({"model_type": "bert"}))
    with pytest.raises(InputError, match=r"does not describe a Mask2Former.*bert"):
        describe(str(folder))


def test_a_file_in_a_folder_stands_for_the_folder(folder):
    expected = [folder / "model.safetensors", folder / "config.json"]
    assert locate(str(folder)) == locate(str(expected[0])) == locate(str(expected[1])) == expected


@pytest.mark.parametrize("typo", ["model/best", "./a/b", "weights/final.pkl", "modle", "a/b/c", ""])
def test_a_mistyped_path_is_not_downloaded(folder, monkeypatch, typo):
    monkeypatch.chdir(folder.parent)
    with pytest.raises(InputError, match=r"(no model at|does not hold).*Pass --model"):
        locate(typo)


class Hub(SimpleHTTPRequestHandler):
    def end_headers(self):
        self.send_header("X-Repo-Commit", "0" * 40)
        self.send_header("ETag", hashlib.sha256(self.path.encode()).hexdigest())
        super().end_headers()


def test_a_hub_model_is_downloaded_once(tiny, card, tmp_path, monkeypatch):
    from huggingface_hub import constants

    save_model(tiny(), card, tmp_path / "hub/owner/tiny/resolve/main")
    with HTTPServer(("127.0.0.1", 0), partial(Hub, directory=tmp_path / "hub")) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/{{repo_id}}/resolve/{{revision}}/{{filename}}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", url)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 10**10)
        monkeypatch.setattr(constants, "HF_HUB_DOWNLOAD_TIMEOUT", 10**10)
        try:
            assert describe("owner/tiny") == card
            with pytest.raises(InputError, match=r"owner/absent .* failed.*\n.*--model"):
                locate("owner/absent")
            (tmp_path / "hub").rename(tmp_path / "gone")
            assert load_model("owner/tiny")[1] == card
        finally:
            server.shutdown()


@pytest.mark.parametrize("known", [CITYSCAPES, VIPER, COCO])
def test_usual_class_sets_are_known_by_count_and_in_any_order(known):
    assert resolve_classes(len(known), usual_names(len(known)), None, None, None) == known
    backwards = resolve_classes(len(known), known.names[::-1], None, None, None)
    assert backwards.is_thing == known.is_thing[::-1]


def test_other_class_sets_are_asked_for():
    with pytest.raises(InputError, match="--classes FILE"):
        resolve_classes(5, usual_names(5), None, None, None)
    with pytest.raises(InputError, match=r"\(road, car\)\? Pass --things"):
        resolve_classes(2, ["road", "car"], None, None, None)


def test_options_replace_a_folders_classes(folder, tmp_path):
    assert describe(str(folder), things=[" Sky", "cow"]).classes.is_thing == (False, True, True)
    for nothing in ([], ["none"]):
        assert describe(str(folder), things=nothing).classes.is_thing == (False,) * 3
    with pytest.raises(InputError, match=r"no class 'cwo'.*field, cow, sky"):
        describe(str(folder), things=["cwo"])
    file = tmp_path / "classes.toml"
    file.write_text('names = ["boat", "sea", "sky"]\r\nthings = ["boat"]', encoding="utf-8-sig")
    assert describe(str(folder), file).classes == ClassSet(
        ("boat", "sea", "sky"), (True, False, False)
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('names = ["a"]\nthings = []', "names 1 classes; the model has 3"),
        ('names = ["a", "b", "A"]\nthings = []', "twice"),
        ('names = ["a", "b", "c"]', "--things"),
        ('names = ["a", "b", "c"]\nthing = ["a"]', "Did you mean 'things'"),
        ("a\nb\nc", "two lists"),
    ],
)
def test_a_wrong_class_file_is_explained(folder, tmp_path, text, message):
    (tmp_path / "classes.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        describe(str(folder), tmp_path / "classes.toml")
