"""A predictor, a transformer and an explainer, written with the kserve package. $PART chooses one."""

import argparse
import os

import kserve


class Predictor(kserve.Model):
    async def predict(self, payload, headers=None):
        return {"predictions": [2 * number for number in payload["instances"]], "by": os.environ["MARK"]}


class Transformer(kserve.Model):
    async def preprocess(self, payload, headers=None):
        return {"instances": [number + 1 for number in payload["instances"]]}


class Explainer(kserve.Model):
    async def explain(self, payload, headers=None):
        return {"explained": (await self.predict(payload))["predictions"]}


arguments, _ = argparse.ArgumentParser(parents=[kserve.model_server.parser]).parse_known_args()
parts = {"predictor": Predictor, "transformer": Transformer, "explainer": Explainer}
model = parts[os.environ["PART"]](arguments.model_name)
model.ready = True
kserve.ModelServer(enable_grpc=False).start([model])
