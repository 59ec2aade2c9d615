# Status on the way up and down, and sequences of edits.
shared:
  - &model {modelFormat: {name: sklearn}, storageUri: "s3://models/iris"}
  - &predictor {model: *model}
  - &iris {predictor: *predictor}
  - &custom {containers: [{name: kserve-container, image: "parity/custom:1"}]}
  - &standard [ingress, gateway]
  - &all {predictor: *predictor, transformer: *custom, explainer: *custom}
  - &update {spec: {predictor: {model: &next {<<: *model, storageUri: "s3://models/next"}}}}
  - &stop {annotations: {serving.kserve.io/stop: "true"}}
  - &resume {annotations: {serving.kserve.io/stop: "false"}}
cases:
  coming-up: {spec: *iris, pods: absent, then: [{pods: loading}, {routes: silent}, {}]}
  all-waiting: {spec: *all, pods: loading}
  pull-fails: {spec: *iris, pods: pull-fails, then: [*update]}
  crashes: {spec: *iris, pods: crashes}
  route-rejected: {profiles: [gateway], spec: *iris, routes: rejected}
  update: {spec: *all, then: [*update]}
  update-fails: {spec: *iris, then: [{<<: *update, pods: pull-fails}, {spec: *iris}]}
  edit-metadata:
    labels: {team: a, old: a}
    annotations: {note: a, old: a}
    spec: *iris
    then: [{labels: {team: b, old: null}, annotations: {note: b, old: null}}]
  add-and-remove-transformer: {spec: *iris, then: [{spec: {transformer: *custom}}, {spec: {transformer: null}}]}
  transformer-fails: {spec: *iris, then: [{spec: {transformer: *custom}, pods: crashes}]}
  stop-and-resume: {spec: *iris, then: [*stop, *resume]}
  stop-all: {spec: *all, then: [*stop, *resume]}
  born-stopped: {<<: *stop, spec: *iris}
  frozen:
    annotations: {serving.kserve.io/disable-auto-update: "true"}
    spec: *iris
    then: [*update, {annotations: {serving.kserve.io/disable-auto-update: "false"}}]
  canary-and-promote:
    profiles: *standard
    spec: {predictor: {<<: *predictor, name: a, minReplicas: 2}}
    then:
      - spec: {canary: [{trafficPercent: 25, predictor: {name: b, model: *next}}]}
      - spec: {canary: null, predictor: {name: b, model: *next}}
  canary-stop-and-abandon:
    profiles: *standard
    spec: {<<: *iris, canary: [{trafficPercent: 25, predictor: {name: b, model: *next}}]}
    then: [*stop, *resume, {spec: {canary: null}}]
  revisions:
    annotations: {serving.kserve.io/enable-tag-routing: "true"}
    spec: *iris
    then:
      - spec: {predictor: {model: *next, canaryTrafficPercent: 10}}
      - spec: {predictor: {canaryTrafficPercent: null}}
      - spec: {predictor: {canaryTrafficPercent: 0}}
  first-revision-canary: {profiles: [knative], spec: {predictor: {<<: *predictor, canaryTrafficPercent: 10}}}
