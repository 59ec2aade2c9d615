"""Trains the model in ./iris on Fisher's iris data, as shipped with scikit-learn.

uv run --python 3.12 --with-requirements examples/iris/requirements.txt examples/train_iris.py
"""

from pathlib import Path

import joblib
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression


def main() -> None:
    measurements, species = load_iris(return_X_y=True)
    model = LogisticRegression(solver="newton-cg").fit(measurements, species)
    path = Path(__file__).parent / "iris" / "model.joblib"
    joblib.dump(model, path)
    print(f"Wrote {path}; accuracy on the training data is {model.score(measurements, species):.2f}.")


if __name__ == "__main__":
    main()
