# A case has `nodes`, and may have:
#   propagate   PROPAGATE_HEADERS
#   timeouts    routerTimeouts
#   calls       unordered, or ignored where they race with the answer
#   requests    each with any of method, path, headers and body; one plain request by default. Where Salver is meant to
#               answer otherwise, `differs` names the difference and `salver` is a merge patch of KServe's result.
# A serviceUrl that starts with / leads to steps.py.
shared:
  - &a {serviceUrl: /wrap/a}
  - &b {serviceUrl: /wrap/b}
  - &echo {serviceUrl: /echo/e}
  - &fails {serviceUrl: "/say?status=503&body={%22error%22:%22down%22}"}
  - &rejects {serviceUrl: "/say/first?status=422&body={%22error%22:%22bad%22}"}
  - &text {serviceUrl: "/say?body=hello&type=text/plain%3B%20charset=utf-8"}
  - &one {root: {routerType: Sequence, steps: [*echo]}}
  - &headers
    - [authorization, Bearer secret]
    - [x-request-id, "1"]
    - [X-REQUEST-ID, "2"]
    - [Content-Type, text/csv]
    - [Cookie, a=b]
    - [My-Trace-Id, t]
    - [under_score, u]
cases:
  any-method-and-path:
    nodes: *one
    requests: [{}, {method: PUT, path: "/v1/models/x:predict?a=b"}, {method: GET, path: /readyz/x}, {method: GET, path: /readyz}]
  sequence-data:
    nodes:
      root:
        routerType: Sequence
        steps: [{<<: *a, data: $response}, {<<: *b, data: $response}, {<<: *a, data: $request}, *b, {<<: *a, data: $response.x}]
    requests: [{}, {body: not json}, {body: ""}]
  sequence-mapping:
    nodes: {root: {routerType: Sequence, steps: [*echo, {<<: *a, data: $response, mapPredictionsToInstances: true}]}}
    requests:
      - {body: {predictions: [[1.5, "<é>"], {a: null}], model: m}}
      - {body: {predictions: [1], instances: [2]}}
      - {body: {Predictions: [1]}}
      - {body: '{"predictions": [1], "predictions": [2]}'}
      - {body: {predictions: []}}
      - {body: {predictions: null}}
      - {body: {predictions: {a: 1}}}
      - {body: [1]}
      - {body: '{"predictions": [1]} more'}
  mapping-the-request:
    nodes: {root: {routerType: Sequence, steps: [{<<: *echo, mapPredictionsToInstances: true}]}}
    requests:
      - {body: {predictions: [1]}}
      - body: {predictions: [9007199254740993]}
        differs: numbers-kept
        salver:
          answer: {json: &exact {instances: [9007199254740993]}}
          calls: [{call: POST /echo/e, headers: {content-type: [application/json]}, json: *exact}]
  sequence-conditions:
    nodes:
      root:
        routerType: Sequence
        steps: [*echo, {<<: *a, condition: "labels.#(==dog)"}, {<<: *b, condition: absent}]
    requests: [{body: {labels: [cat, dog]}}, {body: {labels: [cat]}}, {body: not json}]
  condition-on-the-first-step: {nodes: {root: {routerType: Sequence, steps: [{<<: *a, condition: instances}]}}}
  condition-after-a-failure:
    nodes: {root: {routerType: Sequence, steps: [*fails, {<<: *a, condition: predictions}]}}
    requests: [{differs: failure-kept, salver: {answer: {status: 503}}}]
  sequence-soft: {nodes: {root: {routerType: Sequence, steps: [*fails, {<<: *a, data: $response}, {<<: *rejects, dependency: Soft}]}}}
  sequence-hard:
    nodes: {root: {routerType: Sequence, steps: [{<<: *a, dependency: Hard}, {<<: *fails, dependency: Hard}, *b]}}
  soft-step-hangs-up: {nodes: {root: {routerType: Sequence, steps: [{serviceUrl: /hang-up, dependency: Soft}, *a]}}}
  empty-sequence:
    nodes: {root: {routerType: Sequence}}
    requests:
      - differs: always-an-answer
        salver:
          answer: &failed
            {status: 500, headers: {content-type: application/json}, json: {error: Failed to process request, cause: given}}

  switch:
    nodes:
      root:
        routerType: Switch
        steps:
          - {serviceUrl: /wrap/none}
          - {<<: *a, condition: a, data: $response, mapPredictionsToInstances: true}
          - {<<: *b, condition: b}
          - {<<: *fails, condition: c, dependency: Hard}
          - {nodeName: inner, condition: d}
          - {serviceUrl: "not a URL", condition: e}
      inner: {routerType: Switch, steps: [{<<: *a, condition: d.x}]}
    requests:
      - {body: {b: 1, a: null, predictions: [1]}}
      - {body: {b: false}}
      - {body: {c: 1}}
      - {body: {d: {x: 1}}}
      - {body: {d: 1}}
      - {body: {e: 1}}
      - {body: {z: 1}}
      - {body: '{"a": 1'}
      - {body: ""}
  malformed-condition:
    nodes: {root: {routerType: Switch, steps: [{<<: *a, condition: "#(a"}]}}
    requests:
      - body: [1]
        differs: malformed-never-holds
        salver:
          calls: []
          answer:
            status: 404
            json: {predictions: null, error: Failed to process request, cause: None of the routes matched with the switch condition}
  splitter:
    nodes:
      root: {routerType: Splitter, steps: [{<<: *a, weight: 0}, {nodeName: inner, weight: 100}, {<<: *a, weight: 0}]}
      inner: {routerType: Splitter, steps: [{<<: *rejects, weight: 100, dependency: Hard}]}
    requests: [{}, {}, {}]

  ensemble:
    calls: unordered
    nodes:
      root: {routerType: Ensemble, steps: [{<<: *a, name: 'say "é"'}, *b, {<<: *fails, name: soft}, {nodeName: inner}, {nodeName: none}]}
      inner: {routerType: Sequence, steps: [*a, {<<: *b, data: $response}]}
      none: {routerType: Ensemble}
  ensemble-in-parallel:
    calls: unordered
    nodes: {root: {routerType: Ensemble, steps: [{serviceUrl: "/say?after=/wrap/b"}, {serviceUrl: "/wrap/b?after=/wrap/a"}, *a]}}
  ensemble-same-key: {calls: unordered, nodes: {root: {routerType: Ensemble, steps: [{<<: *a, name: "1"}, *b]}}}
  ensemble-first-hard-failure:
    calls: unordered
    nodes:
      root:
        routerType: Ensemble
        steps: [{serviceUrl: "/say?status=500&after=/say/first", dependency: Hard}, {<<: *rejects, dependency: Hard}]
  ensemble-waits-no-longer:
    calls: ignored
    nodes: {root: {routerType: Ensemble, steps: [{<<: *fails, dependency: Hard}, {serviceUrl: /never}]}}
  ensemble-step-hangs-up:
    calls: ignored
    nodes: {root: {routerType: Ensemble, steps: [{serviceUrl: /never}, {serviceUrl: /hang-up, dependency: Soft}]}}
  ensemble-needs-objects:
    nodes: {root: {routerType: Ensemble, steps: [*echo]}}
    requests: [{body: " null "}, {body: [1]}, {body: "7"}, {body: text}, {body: ""}]
  hard-node:
    nodes:
      root: {routerType: Sequence, steps: [{nodeName: all, dependency: Hard}, *b]}
      all: {routerType: Ensemble, steps: [{<<: *rejects, dependency: Hard}]}

  no-headers: {nodes: *one, requests: [{headers: *headers}]}
  some-headers:
    propagate: "^Authorization$,X-Request-Id,Request,cookie,*Trace-Id*,Under_score"
    nodes: {root: {routerType: Sequence, steps: [*a, {nodeName: inner}]}, inner: {routerType: Ensemble, steps: [*b]}}
    requests: [{headers: *headers}]
  all-headers: {propagate: ".*", nodes: *one, requests: [{headers: *headers}]}
  empty-list-of-headers:
    propagate: ""
    nodes: *one
    requests:
      - headers: [[Authorization, secret]]
        differs: empty-pattern
        salver: {calls: [{call: POST /echo/e, headers: {content-type: [application/json]}, json: {instances: [1]}}]}
  password-in-url:
    propagate: Authorization
    nodes: {root: {routerType: Sequence, steps: [{serviceUrl: "http://me:p%40ss@STEPS/echo/e?key=a%20b"}]}}
    requests: [{}, {headers: *headers}]

  text-answer: {nodes: {root: {routerType: Sequence, steps: [*text]}}}
  unlabelled-json: {nodes: {root: {routerType: Sequence, steps: [{serviceUrl: "/say?type=text/html"}]}}}
  own-content-type:
    nodes: {root: {routerType: Sequence, steps: [{serviceUrl: "/say?body=a,b&type=text/csv"}]}}
    requests: [{differs: content-type-kept, salver: {answer: {headers: {content-type: text/csv}}}}]
  redirects:
    nodes:
      root:
        routerType: Sequence
        steps: [{serviceUrl: "/say?status=307&location=/wrap/a"}, {serviceUrl: "/say?status=302&location=wrap/b"}]
  endless-redirect: {calls: ignored, nodes: {root: {routerType: Sequence, steps: [{serviceUrl: "/say?status=308&location=%23again"}]}}}
  step-timeout: {timeouts: {serviceClient: 1}, nodes: {root: {routerType: Sequence, steps: [{serviceUrl: /never}, *a]}}}
  write-timeout:
    timeouts: {serverWrite: 1, serviceClient: 2}
    nodes: {root: {routerType: Sequence, steps: [{serviceUrl: /never}]}}
    requests: [{differs: always-an-answer, salver: {answer: {<<: *failed, status: 504}}}]
  no-timeouts: {timeouts: {serverRead: 0, serverWrite: 0, serverIdle: 0, serviceClient: 0}, nodes: *one}

# Each condition is tried on each document.
documents:
  - {source: client, n: 3, ok: true, "off": false, none: null, "a.b": 1, é: ü, name: {first: Ann, last: "O\"Neil"}, text: '{"x":1}'}
  - {source: server, n: 12.5, ok: 0, instances: [{intval: 11, strval: a-red-server-1}, {intval: 2, strval: blue}]}
  - {instances: [{intval: "11", strval: Red}, {tags: [x, y], "on": true}, {"on": false}, {"on": null}], predictions: []}
  - {predictions: [{label: dog, score: 0.91}, {label: cat, score: 1.0e-3}], instances: [[6.8, 2.8], [1, -4]]}
  - {predictions: [1, 0, "dog", true, null], outputs: [{name: class, shape: [1, 1], data: [2]}]}
  - [{source: client}, 5, [1]]
  - ' { "so\u0075rce" : "cli\u0065nt" , "n" : 3e0 , "instances" : [ ] } '
  - '"just text"'
  - "{}"
conditions:
  - 'source'
  - 'none'
  - 'off'
  - 'absent'
  - 'name.first'
  - 'name|last'
  - 'a\.b'
  - 'é'
  - 'sou*'
  - 's?urce'
  - '*.first'
  - '0'
  - '1'
  - '0.source'
  - '#'
  - 'instances.#'
  - 'instances.0'
  - 'instances.1.1'
  - 'instances.9'
  - 'instances.#.intval'
  - 'instances.#.absent'
  - 'instances.#.intval|0'
  - '[@this].#(source==client)'
  - '[@this].#(source=="client")'
  - '[@this].#(source="client")'
  - '[@this].#(source != "client")'
  - '[@this].#(source>"d")'
  - '[@this].#(n==3)'
  - '[@this].#(n=="3")'
  - '[@this].#(n>=12.5)'
  - '[@this].#(n<4)'
  - '[@this].#(ok==true)'
  - '[@this].#(off==false)'
  - '[@this].#(none==null)'
  - '[@this].#(ok==~true)'
  - '[@this].#(ok==~false)'
  - '[@this].#(none==~null)'
  - '[@this].#(none==~*)'
  - '[@this].#(ok!=~true)'
  - '[@this].#(é=="ü")'
  - '[@this].#(é%"?")'
  - '[@this].#(name.last=="O\"Neil")'
  - '[@this].#(instances.#>1)'
  - '[@this].#(predictions.#==0)'
  - '#(source==client)'
  - '#(>4)'
  - 'instances.#(intval>10)'
  - 'instances.#(intval<=2)'
  - 'instances.#(intval==11)'
  - 'instances.#(intval)'
  - 'instances.#(strval%*red-server*)'
  - 'instances.#(strval%"R*")'
  - 'instances.#(strval!%"*e*")'
  - 'instances.#(intval>10).strval'
  - 'instances.#(intval>99)#'
  - 'instances.#(intval>99)#|0'
  - 'instances.#(intval>1)#|#'
  - 'instances.#(tags.#(=="y"))'
  - 'instances.#(on==~false)'
  - 'instances.#(0>5)'
  - 'instances.#(#(<0))'
  - 'instances.#[intval>10]'
  - 'instances.0.#(>6)'
  - 'predictions.#(label=="dog")'
  - 'predictions.#(score>0.9).label'
  - 'predictions.#(score<0.01)'
  - 'predictions.#(==1)'
  - 'predictions.#(=="dog")'
  - 'predictions.#(==true)'
  - 'predictions.#(!=1)'
  - 'outputs.#(name=="class").data.#(==2)'
  - 'outputs.0.data.#(>2)'
  - '{source,n}.n'
  - '{"s":source}.s'
  - '[absent].0'
  - '[source,!"x"].1'
  - '!true'
  - '..0.source'
  - '..#'
  - '@valid.source'
  - '@pretty.source'
  - '@ugly|n'
  - '@keys.#(=="source")'
  - '@values.#(==3)'
  - 'predictions.@reverse.0.label'
  - 'instances.@flatten.#(<0)'
  - 'instances.@join.tags'
  - 'text.@fromstr.x'
  - 'n.@tostr'
  - '@dig:score|0'
  - '@group.0'
  - '@unknown'
  - 'absent.@this'
  - 'instances.#('
  - 'instances.#(intval>'
  - '[@this'
  - '{"a":'
  - 'source.'
  - '.source'
  - '\'
  - '[@this].#(source=="")'
  - '[@this].#(source!="")'
  - '[@this].#(source==~what)'
  - '[@this].#(ok>false)'
  - '[@this].#(off<=x)'
  - '[@this].#(n!=x)'
  - '[@this].#(name==x)'
  - '[@this].#(source%"c\\l*")'
  - 'instances.#(intval>99)#.strval|0'
  - 'instances.#(intval>1)#.strval|1'
  - 'instances.#(intval>99)|[a]'
  - 'instances.#(intval>99).[a]'
  - 'instances.#.[intval,strval]|0.1'
  - 'instances.#.#(>6)|0'
  - 'instances.#(==~*)'
  - 'absent|[a]'
  - 'absent.deeper|[a]'
  - 'absent.@keys'
  - 'source.@keys.0'
  - 'source.@values.#(==client)'
  - '{name.first,instances.#}.first'
  - '{instances.#}._'
  - '[name].#(first==Ann).last'
  - '[!1.5].#(>1)'
  - '!{"a":[1]}.a.0'
  - '@reverse.@keys.[0].#(==n)'
  - '@flatten:{"deep":true}.#(==1)'
  - 'predictions.@join.[label].#(==cat)'
  - 'predictions.@join:{"preserve":true}.[label].#(==dog)'
  - '@group.#(instances.intval==11)'
  - '@dig:data|0.#(==2)'
  - 'n.@tostr.[@this].#(=="3")'
  - 'n.@fromstr'
  - 'source.@fromstr'
  - 'so\urce'
  - '+1'
