"""Times transformers on a folder of JPEGs, under the peers' Python: WEIGHTS FOLDER PRECISION."""

import json
import os
import sys
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from transformers import AutoModel


def decode(paths: list[Path]) -> torch.Tensor:
    squares = [ImageOps.fit(Image.open(path).convert("RGB"), (224, 224), Image.Resampling.BICUBIC) for path in paths]
    return torch.from_numpy(np.array(squares))


def embed(weights: str, paths: list[Path], dtype: torch.dtype, device: str) -> torch.Tensor:
    model = AutoModel.from_pretrained(weights).to(device, dtype)
    mean, deviation = 255 * torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], device=device)
    size, workers = (128, min(os.cpu_count() or 1, 16)) if device == "cuda" else (8, 0)
    with torch.inference_mode():
        parts = [
            model(((batch.to(device) - mean) / deviation).permute(0, 3, 1, 2).to(dtype)).pooler_output
            for batch in torch.utils.data.DataLoader(paths, size, collate_fn=decode, num_workers=workers)
        ]
    return torch.cat(parts).cpu()


def main(weights: str, folder: str, precision: str) -> None:
    paths, gpu = sorted(Path(folder).iterdir()), torch.cuda.is_available()
    torch.backends.cuda.matmul.allow_tf32 = True  # as JAX does by default
    for some in (paths[:128] if gpu else paths[:8], paths):
        start = time.perf_counter()
        embed(weights, some, getattr(torch, precision), "cuda" if gpu else "cpu")
    seconds = time.perf_counter() - start
    print(json.dumps({"seconds": seconds, "device": "gpu" if gpu else "cpu", "torch": torch.__version__}))


if __name__ == "__main__":
    main(*sys.argv[1:])
