"""A model of the kserve package, which doubles a tensor over REST and gRPC."""

import kserve


class Double(kserve.Model):
    async def predict(self, payload, headers=None):
        doubled = payload.inputs[0].as_numpy() * 2
        output = kserve.InferOutput("y", list(doubled.shape), "INT32", data=doubled.flatten().tolist())
        return kserve.InferResponse("1", self.name, [output])


model = Double("real")
model.ready = True
kserve.ModelServer(enable_grpc=True).start([model])
