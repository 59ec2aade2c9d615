"""`formats.py FOLDER` trains models there, and prints each service with its requests and what they must give.

A case's `predictions` are what the library gives in this process. A case with `error` must be a 400 that holds it.
"""

import json
import sys
from importlib.metadata import version
from pathlib import Path

import joblib
import lightgbm
import mlflow
import numpy as np
import pandas as pd
import xgboost
from mlflow.exceptions import MlflowException
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

services = {}


def add(name, kind, cases, features=None, **model):
    """Gives the model's folder. Models of one format ask for the same versions, and so share an environment."""
    folder = Path(sys.argv[1], name)
    folder.mkdir(exist_ok=True)
    libraries = sorted({"pandas", "scikit-learn", kind} - {"sklearn"})
    (folder / "requirements.txt").write_text("".join(f"{it}=={version(it)}\n" for it in libraries))
    model = {"modelFormat": {"name": kind}, "storageUri": f"./{name}", **model}
    services[name] = {"model": model, "features": features, "cases": cases}
    return folder


def gives(instances, predictions):
    return {"instances": instances, "predictions": np.asarray(predictions).tolist()}


def refuses(instances, error):
    return {"instances": instances, "error": error}


NUMBERS = pd.DataFrame({"a": [0.0, 1.0] * 50, "b": [1.0, 0.0] * 50})
TARGET = NUMBERS["a"] * 100
PLACES = pd.DataFrame(
    {
        "floor area": [1.0] * 100,
        "postcode": pd.Categorical([10001, 94107] * 50),
        "town": pd.Categorical(["Ely", "Ely", "York", "York"] * 25),
    }
)
PRICES = (PLACES["postcode"] == 94107) * 100.0 + (PLACES["town"] == "York") * 10


def by_name(predict):
    second = predict(NUMBERS[1:2])
    assert not np.allclose(second, predict(NUMBERS[:1]))
    return [
        gives([{"a": 1, "b": 0}], second),
        gives([{"b": 0, "a": 1}], second),
        gives([{"b": [1, 0], "a": [0, 1]}], predict(NUMBERS[:2])),
        gives([[1, 0]], second),
        refuses([{"a": 1, "b": 0, "colour": 2}], "unknown columns: 'colour'"),
        refuses([{"a": 1}], "missing columns: 'b'"),
        refuses([{"x": 1, "y": 0}], "'x', 'y'"),
    ]


def by_category(predict):
    rows = PLACES[:4].astype(object).to_dict("records")
    unknown = PLACES[1:2].assign(town=pd.Categorical([None], categories=["Ely", "York"]))
    gap = PLACES[:2].assign(postcode=pd.Categorical([None, 94107], categories=[10001, 94107]))
    assert len(set(predict(PLACES[:4]))) == 4
    return [
        gives(rows, predict(PLACES[:4])),
        gives([dict(reversed(rows[3].items()))], predict(PLACES[3:4])),
        gives([[1, 94107, "York"]], predict(PLACES[3:4])),
        gives([[1, 1, 1]], predict(PLACES[3:4])),
        gives([{**rows[1], "town": None}], predict(unknown)),
        gives([{**rows[0], "postcode": None}, rows[1]], predict(gap)),
        refuses([{**rows[0], "postcode": "10001"}], "categories of 'postcode'"),
        refuses([[1, 10001, 0]], "send the columns by name"),
    ]


options = {"verbose": -1, "min_data_per_group": 1, "num_threads": 1}
trees = lightgbm.train(options, lightgbm.Dataset(NUMBERS, TARGET))
trees.save_model(add("lgb", "lightgbm", by_name(trees.predict), ["a", "b"]) / "model.txt")
trees = lightgbm.train(options, lightgbm.Dataset(PLACES, PRICES))
folder = add("lgb-places", "lightgbm", by_category(trees.predict), ["floor_area", "postcode", "town"])
trees.save_model(folder / "model.bst")
ranked = pd.DataFrame({"n": [1.0] * 100, "size": pd.Categorical(["S", "L"] * 50, categories=["S", "L"], ordered=True)})
trees = lightgbm.train(options, lightgbm.Dataset(ranked, TARGET))
cases = [gives([{"size": "L", "n": 1}], trees.predict(ranked[1:2]))]
trees.save_model(add("lgb-ordered", "lightgbm", cases) / "model.bst")

# KServe's server gives the booster's output, and MLServer, which V2 chooses, the labels.
classifier = xgboost.XGBClassifier(n_estimators=10).fit(NUMBERS, NUMBERS["a"])
odds = by_name(lambda rows: classifier.get_booster().predict(xgboost.DMatrix(rows)))
odds.append(refuses([[1]], "takes 2 columns"))
classifier.save_model(add("xgb", "xgboost", odds, ["a", "b"]) / "model.json")
classifier.save_model(add("xgb-v2", "xgboost", by_name(classifier.predict), protocolVersion="v2") / "model.json")
trees = xgboost.XGBRegressor(n_estimators=10, enable_categorical=True).fit(PLACES, PRICES)
trees.save_model(add("xgb-places", "xgboost", by_category(trees.predict), list(PLACES)) / "model.ubj")

# KServe's server knows PREDICT_PROBA, and not MLServer's settings.
linear = LogisticRegression().fit(NUMBERS, NUMBERS["a"])
folder = add(
    "sk", "sklearn", by_name(linear.predict_proba), ["a", "b"], env=[{"name": "PREDICT_PROBA", "value": "true"}]
)
joblib.dump(linear, folder / "linear.pkl")
(folder / "model-settings.json").write_text('{"parameters": {"extra": {"predict_fn": "predict"}}}')
encode = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["postcode", "town"]))
pipeline = make_pipeline(encode, LinearRegression()).fit(PLACES, PRICES.to_frame())
rows = [[{"town": "York", "postcode": 94107}], [{"town": None, "postcode": 10001}]]
cases = [gives(it, pipeline.predict(pd.DataFrame(it))) for it in rows] + [refuses([{"town": "Ely"}], "postcode")]
joblib.dump(pipeline, add("sk-places", "sklearn", cases, list(PLACES)) / "model.joblib")


class Greeter(mlflow.pyfunc.PythonModel):
    def predict(self, context, model_input, params=None):
        names = [name if isinstance(name, str) else None for name in model_input["name"]]
        return pd.DataFrame({"score": model_input["member"] * 10, "greeting": [it and f"Hi {it}" for it in names]})


columns = [mlflow.types.ColSpec("boolean", "member"), mlflow.types.ColSpec("string", "name")]
outputs = [mlflow.types.ColSpec("long", "score"), mlflow.types.ColSpec("string", "greeting")]
signature = mlflow.models.ModelSignature(mlflow.types.Schema(columns), mlflow.types.Schema(outputs))
folder = Path(sys.argv[1], "flow")
mlflow.pyfunc.save_model(str(folder), python_model=Greeter(), signature=signature, pip_requirements=[])
greeter = mlflow.pyfunc.load_model(str(folder))


def greets(rows):
    return gives(rows, json.loads(greeter.predict(pd.DataFrame(rows)).to_json(orient="records")))


def rejects(rows, error):
    try:
        greeter.predict(pd.DataFrame(rows))
    except MlflowException:
        return refuses(rows, error)
    raise AssertionError(f"MLflow takes {rows}")


cases = [
    greets([{"name": "Ann", "member": False}]),
    greets([{"member": True, "name": None}]),
    greets([{"member": True, "name": None}, {"member": False, "name": "Bo"}]),
    rejects([{"member": "false", "name": "Ann"}], "bool"),
    rejects([{"member": True, "name": 7}], "string"),
    rejects([{"name": "Ann"}], "member"),
]
add("flow", "mlflow", cases, ["member", "name"], protocolVersion="v2")

# With no signature, a model gets an array, or a table if the columns have names.
labels = LogisticRegression().fit(NUMBERS, NUMBERS["a"].map({0: "no", 1: "yes"}))
mlflow.sklearn.save_model(
    labels, Path(sys.argv[1], "flow-bare"), pip_requirements=[], serialization_format="cloudpickle"
)
cases = [gives(rows, labels.predict(NUMBERS[1:2])) for rows in ([[1, 0]], [{"a": 1, "b": 0}])]
add("flow-bare", "mlflow", cases, protocolVersion="v2")
print(json.dumps(services))
