"""Times epochs of the official DivideMix code, under the peers' Python: CHECKOUT DATA.npz EPOCHS."""

import ast
import io
import json
import sys
import time
import types
from pathlib import Path
from typing import Any
from unittest.mock import MagicMock

import numpy as np
import torch


def load(path: Path, rows: int, keep: tuple[type, ...]) -> Any:
    """The file's definitions, with its fixed set size changed, and without its script."""
    tree = ast.parse(path.read_text().replace("50000", str(rows)))
    tree.body = [node for node in tree.body if isinstance(node, keep)]
    module = sys.modules[path.stem] = types.ModuleType(path.stem)
    exec(compile(tree, path, "exec"), vars(module))
    return module


def main(checkout: Path, data: Path, epochs: int) -> None:
    arrays = dict(np.load(data))
    rows, gpu = len(arrays["labels"]), torch.cuda.is_available()
    sys.path.insert(0, str(checkout))
    # The code predates PyTorch 1.13, assumes a GPU, and logs an AUC through a package that is no longer kept.
    torch.utils.data.dataloader._BaseDataLoaderIter.next = lambda self: next(self)
    if not gpu:
        torch.Tensor.cuda = torch.nn.Module.cuda = lambda self: self
    meter = sys.modules["torchnet"] = sys.modules["torchnet.meter"] = MagicMock()
    meter.AUCMeter().value.return_value = 0, 0, 0
    torch.backends.cudnn.benchmark = True
    torch.multiprocessing.set_start_method("fork")

    definitions = (ast.Import, ast.ImportFrom, ast.FunctionDef, ast.ClassDef)
    loaders = load(checkout / "dataloader_cifar.py", rows, definitions)
    flat = arrays["images"].transpose(0, 3, 1, 2).reshape(rows, -1)
    parts = np.array_split(np.arange(rows), 5)
    loaders.unpickle = lambda name: {
        key: value[parts[int(name[-1]) - 1]] if key == "data" else value[parts[int(name[-1]) - 1]].tolist()
        for key, value in (("data", flat), ("labels", arrays["labels"]))
    }
    noise = data.with_suffix(".json")
    noise.write_text(json.dumps(arrays["labels"].tolist()))
    loader = loaders.cifar_dataloader("cifar10", 0.5, "sym", 64, 5, "", io.StringIO(), str(noise))

    code = load(checkout / "Train_cifar.py", rows, definitions)
    code.args = types.SimpleNamespace(
        batch_size=64,
        num_class=10,
        T=0.5,
        alpha=4,
        lambda_u=25,
        r=0.5,
        dataset="cifar10",
        noise_mode="sym",
        num_epochs=9,
    )
    code.criterion, code.warm_up, code.CE = code.SemiLoss(), 0, torch.nn.CrossEntropyLoss(reduction="none")
    nets = [code.create_model() for _ in range(2)]
    optimizers = [torch.optim.SGD(net.parameters(), lr=0.02, momentum=0.9, weight_decay=5e-4) for net in nets]
    seconds = []
    for epoch in range(epochs):
        start = time.perf_counter()
        code.eval_loader = loader.run("eval_train")
        probabilities = [code.eval_train(net, [])[0] for net in nets]
        for own in range(2):
            streams = loader.run("train", arrays["clean"], probabilities[1 - own])
            code.train(epoch, nets[own], nets[1 - own], optimizers[own], *streams)
        seconds.append(time.perf_counter() - start)
    print("\n" + json.dumps({"seconds": min(seconds), "device": "gpu" if gpu else "cpu", "torch": torch.__version__}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]))
