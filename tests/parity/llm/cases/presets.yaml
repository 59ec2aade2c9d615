# Choosing, merging and rendering configs, and the configs' own status.
cluster:
  - apiVersion: serving.kserve.io/v1alpha2
    kind: &config LLMInferenceServiceConfig
    metadata: {name: company, namespace: kserve}
    spec: {labels: {from: system}, replicas: 3}
shared:
  - &model {uri: "hf://acme/chat"}
  - &based {model: *model, baseRefs: [{name: a}]}
cases:
  merge-order:
    objects:
      - kind: *config
        name: a
        spec:
          model: {uri: "hf://acme/base"}
          labels: {one: a, two: a, three: a}
          template:
            tolerations: [{key: a, operator: Exists}]
            volumes: [{name: extra, emptyDir: {}}]
            containers:
              - name: main
                args: [--from-a]
                env: [{name: ONE, value: a}, {name: TWO, value: a}, {name: THREE, value: a}]
                ports: [{containerPort: 9000, name: a}]
                volumeMounts: [{name: extra, mountPath: /extra}]
              - {name: helper, image: "parity/helper:1"}
      - kind: *config
        name: b
        spec:
          labels: {two: b, three: b}
          template: {tolerations: [{key: b, operator: Exists}], containers: [{name: main, env: [{name: TWO, value: b}]}]}
    spec:
      baseRefs: [{name: company}, {name: a}, {name: b}]
      labels: {three: own}
      template:
        volumes: [{name: dshm, emptyDir: {sizeLimit: 2Gi}}]
        containers:
          - name: main
            args: [--own]
            env: [{name: THREE, value: own}, {name: VLLM_ADDITIONAL_ARGS, value: --max-model-len 512}]
            ports: [{containerPort: 9000, name: own}]
            volumeMounts: [{name: extra, mountPath: /extra, readOnly: true}]
  own-namespace-first:
    objects:
      - {kind: *config, name: company, spec: {labels: {from: here}}}
      - {kind: *config, name: kserve-config-llm-template, spec: {template: {containers: [{name: main, image: "parity/own:1"}]}}}
    spec: {model: *model, baseRefs: [{name: company}]}
  chosen-by-base:
    objects: [{kind: *config, name: a, spec: {router: {route: {}, scheduler: {}}, prefill: {replicas: 2}}}]
    spec: *based
  templates:
    name: a-name-long-enough-that-its-children-need-a-hash-in-theirs
    objects:
      - kind: *config
        name: a
        spec:
          template:
            containers:
              - name: main
                command: [serve]
                args:
                  - "{{ .ObjectMeta.Namespace }}/{{ ChildName .ObjectMeta.Name `-a-long-suffix` }}"
                  - "{{ .GlobalConfig.SystemNamespace }} {{ .GlobalConfig.InferencePoolNamespacedName }}"
                  - "a {{- if and .Spec.Parallelism .Spec.Parallelism.Tensor -}} b {{- else }} c {{ end -}} d"
                  - "{{ if .Spec.Parallelism }}{{ or .Spec.Parallelism.Data 1 }} {{ .Spec.Parallelism.Tensor }}{{ end }}"
                  - "{{ shutdownTimeout .Spec.Template 15 }} {{ shutdownTimeout nil 70 }}"
    spec: {<<: *based, parallelism: {tensor: 2}, template: {terminationGracePeriodSeconds: 120}}
  missing-then-made: {spec: *based, then: [{objects: [{kind: *config, name: a, spec: {replicas: 2}}]}, {objects: [{kind: *config, name: a, spec: {replicas: 4}}]}]}
  invalid-once-merged:
    objects: [{kind: *config, name: a, spec: {scaling: {maxReplicas: 3, wva: {hpa: {}}}}}]
    spec: {<<: *based, replicas: 2}
  config-in-use:
    objects: [{kind: *config, name: a, spec: {replicas: 2}}, {kind: *config, name: unused, spec: {}}]
    spec: *based
    then: [{delete: [LLMInferenceServiceConfig/a, LLMInferenceServiceConfig/unused]}, {spec: {baseRefs: null}}]
  preset-is-protected:
    delete: [kserve/LLMInferenceServiceConfig/kserve-config-llm-template, kserve/LLMInferenceServiceConfig/company]

  name-from-base: {objects: [&named {kind: *config, name: a, spec: {model: {<<: *model, name: from-base}}}], spec: *based}
  name-on-both: {objects: [*named], spec: {<<: *based, model: {<<: *model, name: written}}}
  tensor-in-base: {objects: [{kind: *config, name: a, spec: {parallelism: {tensor: 4}}}], spec: *based}
  group-in-base:
    objects: [{kind: *config, name: a, spec: {parallelism: {data: 4, dataLocal: 2}, worker: {containers: [{name: main}]}}}]
    spec: *based
  jinja-in-arguments:
    spec: {model: *model, template: {containers: [{name: main, args: ["--chat-template='{{ message }}'"]}]}}
  quote-in-name: {spec: {model: {<<: *model, name: 'a "quoted" name'}}}
  dollar-in-name: {spec: {model: {<<: *model, name: costs-$5}}}
