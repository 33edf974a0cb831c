"""A mended copy of class folders: a relabelled file moves to its new class, and its companions with it."""

from pathlib import Path

from lnl_jax.data import folders
from lnl_jax.data.dataset import Dataset
from lnl_jax.data.options import Request
from lnl_jax.workflows.mending import NewLabels, Step
from lnl_jax.workflows.mending.copying import Companions, FreeNames, copy_folder, entries_under


def write(data: Dataset, request: Request, new_labels: NewLabels, out: Path) -> list[Step]:
    """Copy the folder of `data` into the folder `out`."""
    source = data.origins[0]
    filings = folders.filings_of(source, request)
    # A class may be spelled differently in each split.
    folder_of = {(filing.above, label): filing.label for filing, label in zip(filings, data.labels, strict=True)}
    entries = list(entries_under(source))
    companions = Companions(source, entries, (filing.name for filing in filings))
    free_names = FreeNames(entries)

    steps = []
    for row, label in sorted(new_labels.items()):
        name, _, _, above, below = filings[row]
        if label:
            new_path = free_names.take("/".join((*above, folder_of.get((above, label), label), *below)))
            steps.append(Step(row, "relabel", name, new_path=new_path))
            for each in companions.of(name):
                steps.append(Step(row, "move companion", each, new_path=companions.beside(each, name, new_path)))
        else:
            steps.append(Step(row, "remove", name))
            steps += [Step(row, "remove companion", each) for each in companions.of(name)]

    # A companion of two files stays for the one that stays.
    leaving = {filings[row].name for row in new_labels}
    leaving |= companions.orphans(leaving)
    steps = [step for step in steps if step.new_path or step.file in leaving]
    staying = [(name, name) for name in entries if name not in leaving]
    copy_folder(source, staying + [(step.file, step.new_path) for step in steps if step.new_path], out)
    return steps
