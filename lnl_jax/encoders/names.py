"""Class names to embeddings in the space of SigLIP's images."""

import hashlib
import string
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from lnl_jax.encoders import cache, frozen
from lnl_jax.encoders.tokens import Tokenizer
from lnl_jax.models import weights

PROMPT = "a photo of a {}"
END_OF_TEXT = "</s>"
NAMES_PER_BATCH = 8


def _prompt(name: str) -> str:
    """SigLIP was trained without punctuation. Its `tokenizer.json` drops most marks, but not all."""
    words = name.replace("_", " ").translate(str.maketrans("", "", string.punctuation))
    return PROMPT.format(words.encode(errors="ignore").decode())  # a folder's name need not be valid Unicode


def _fill(store: cache.Cache, prompts: list[str], keys: list[cache.Key], folder: Path, precision: str) -> None:
    """Embed the prompts that the cache lacks."""
    missing = store.missing(keys)
    if not missing:
        return
    network = weights.siglip_text_architecture(folder, precision)
    tokenizer = Tokenizer(folder / weights.TOKENIZER)
    run = frozen.load(folder, network, precision, network.apply)
    batch_size = frozen.filling_devices(NAMES_PER_BATCH)
    for start in range(0, len(missing), batch_size):
        rows = missing[start : start + batch_size]
        tokens, was_cut = tokenizer.tokens([prompts[row] for row in rows], network.positions)
        # SigLIP was trained on texts that were padded with the mark of their end.
        batch = np.full((batch_size, network.positions), tokenizer.number(END_OF_TEXT), np.int32)
        for place, prompt in enumerate(tokens):
            batch[place, : len(prompt)] = prompt
        vectors = np.asarray(run(batch))[: len(rows)]
        store.add([keys[row] for row in rows], frozen.unit_length(vectors), was_cut)


def embed_names(names: Sequence[str], folder: Path, network_name: str, precision: str) -> dict[str, np.ndarray]:
    """A unit vector, float32[D], of "a photo of a NAME" for each name, whose underscores count as spaces.

    Args:
        names: The class names.
        folder: Holds a SigLIP and its tokenizer.
        network_name: The `cache.files_name` of its config and weights.
        precision: The type to multiply in.
    """
    prompts = [_prompt(name) for name in names]
    keys = [hashlib.sha256(prompt.encode()).digest() for prompt in prompts]
    tokenizer_name = cache.files_name([folder / weights.TOKENIZER])
    with cache.opened(f"{network_name}-{tokenizer_name}-names.sqlite", precision) as store:
        _fill(store, prompts, keys, folder, precision)
        vectors, _ = store.read(keys, np.dtype(bool))
    return dict(zip(names, vectors, strict=True))
