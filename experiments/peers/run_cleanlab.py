"""cleanlab's usual recipe, on 5-fold probabilities of logistic regression or, for a CSV, a forest: INPUT OUT.txt."""

import sys

import numpy as np
import pandas
from cleanlab.filter import find_label_issues
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.preprocessing import normalize


def main(source: str, out: str) -> None:
    if source.endswith(".csv"):
        table = pandas.read_csv(source)
        labels, rows, model = table.pop("label"), table, RandomForestClassifier(random_state=0)
    else:
        arrays = np.load(source)
        labels, rows, model = arrays["labels"], normalize(arrays["embeddings"]), LogisticRegression(C=3, max_iter=300)
    numbers = np.unique(labels, return_inverse=True)[1]
    probabilities = cross_val_predict(model, rows, numbers, method="predict_proba")
    np.savetxt(out, find_label_issues(numbers, probabilities, n_jobs=1), "%d")


if __name__ == "__main__":
    main(*sys.argv[1:])
