"""The sentence encoders and SigLIP, against sentence-transformers and transformers.

Each expected row holds the sums of the four quarters of the reference's unit vector.
"""

import os

import numpy as np
import pytest
from helpers import swatch

import lnl_jax
from lnl_jax import DataWarning, InputError, encoders
from lnl_jax.data import readers
from lnl_jax.data.dataset import Dataset, Kind
from lnl_jax.models import weights

TEXTS = ["The cat sat on the mat.", "Crème brûlée, s'il vous plaît 🙂", "a very long text " * 100]
MINILM = [[0.5714, -0.5077, 0.2503, -0.15], [-0.1804, -0.3561, 0.1411, 0.4276], [-0.216, -0.1228, -0.1041, -0.4486]]
MULTILINGUAL = [
    [-0.0139, 0.4537, -0.269, -0.1198],
    [-0.0343, 0.5707, -0.8303, 0.329],
    [0.1461, 0.7263, -0.6517, -0.3422],
]
SIGLIP = [[1.5303, -0.3803, 0.5676, 0.2533], [-0.3108, -0.0384, 0.0283, 0.6329], [-0.3276, -0.1975, 0.4588, 0.4273]]


def encoder_for(data, name):
    try:
        return encoders.choose(data, name, 224)
    except InputError:
        if os.environ.get("CI"):
            raise
        pytest.skip("huggingface.co cannot be reached")


def texts(items):
    return Dataset(Kind.TEXT, list(map(str, range(len(items)))), [""] * len(items), texts=items)


def quarters(vectors):
    return np.reshape(vectors, (len(vectors), 4, -1)).sum(2)


@pytest.mark.parametrize(
    ("name", "expected"), [("minilm", MINILM), pytest.param("multilingual", MULTILINGUAL, marks=pytest.mark.thorough)]
)
def test_texts_match_their_reference_and_a_cut_is_announced(name, expected):
    with pytest.warns(DataWarning) as warnings:
        encoded = encoder_for(texts(TEXTS), name).encode(texts(TEXTS), quiet=True)
    assert "1 of 3 texts are longer" in str(warnings[-1].message)
    np.testing.assert_allclose(quarters(encoded.embeddings), expected, atol=3e-4)


def test_texts_in_another_language_get_the_multilingual_encoder_or_are_pointed_to_it(monkeypatch):
    data = texts(["Die Lieferung verspätete sich leider erheblich, obwohl wir rechtzeitig bestellt hatten"] * 8)
    with pytest.warns(DataWarning, match="--backbone multilingual"):
        (english := encoder_for(data, "minilm")).encode(data, quiet=True)

    asked = []
    monkeypatch.setattr(weights, "locate", lambda name, _: asked.append(name) or english.folder)
    encoders.choose(texts(["The delivery was very late, although we had ordered in good time"] * 8), None, 224)
    assert asked == ["minilm"]
    encoders.choose(data, None, 224)
    assert asked[-1] == "multilingual"


def test_a_stored_model_of_texts_predicts(tmp_path):
    encoder_for(texts(TEXTS), "minilm")
    subjects = {"food": "soup bread pasta cheese rice", "animal": "horse tiger rabbit wolf monkey"}
    forms = ["the {}", "I saw some {} today", "what about {}?", "{} is my favourite"]
    rows = [(form.format(word), label) for label, words in subjects.items() for word in words.split() for form in forms]
    lnl_jax.train({"text": [text for text, _ in rows], "label": [label for _, label in rows]}, tmp_path, quiet=True)
    assert lnl_jax.predict(tmp_path, ["a pizza", "a lion"], quiet=True).label.tolist() == ["food", "animal"]


@pytest.mark.thorough
def test_a_picture_its_caption_and_a_column_are_stored_together(tmp_path, backbone):
    encoder_for(texts(TEXTS), "minilm")
    rng, rows = np.random.default_rng(0), np.arange(60)
    words = [["soup", "bread", "pasta", "cheese", "rice"], ["horse", "tiger", "rabbit", "wolf", "monkey"]]
    table = {
        "image": [swatch(rng, 0) for _ in rows],
        "text": [f"a {words[row % 2][row % 5]} number {row}" for row in rows],
        "grams": rng.random(60),
        "label": rows % 2,
    }
    lnl_jax.train(table, tmp_path, backbone=backbone, image_size=28, quiet=True)
    assert lnl_jax.load_model(tmp_path).form.captions == ("text",)
    new = {"image": table["image"][:2], "text": ["a pizza number 3", "a lion number 4"], "grams": [0.5, 0.5]}
    assert lnl_jax.predict(tmp_path, new, quiet=True).label.tolist() == [0, 1]


def test_a_row_without_its_text_is_judged_by_its_columns():
    encoder_for(texts(TEXTS), "minilm")
    table = {"text": ["", "", "", "good", "bad"], "stars": [1.5, 1.5, None, 4, 2], "label": list("ababa")}
    data = readers.read(table)
    with pytest.warns(DataWarning, match="'2: it has no text'"):
        encoded = encoders.encode(encoders.choose(data, None, 224), data, quiet=True)
    assert (list(encoded.problems), list(encoded.incomplete)) == ([2], [0, 1])
    assert encoders.find_copies(data, encoded) == []


@pytest.mark.thorough
def test_siglip_matches_its_reference_on_a_picture_and_on_names():
    y, x, c = np.mgrid[:224, :224, :3]
    pattern = (127.5 + 127.5 * np.sin(x / (5 + 2 * c) + np.cos(y / (7 + c)) * 3)).astype(np.uint8)
    names = ["beef_tartare", "Crème brûlée"]
    data = Dataset(Kind.IMAGES, ["0", "1"], names, pictures=[pattern, pattern])
    encoded = encoder_for(data, "siglip").encode(data, quiet=True)
    vectors = [encoded.embeddings[0], *(encoded.name_embeddings[name] for name in names)]
    np.testing.assert_allclose(quarters(vectors), SIGLIP, atol=3e-4)
