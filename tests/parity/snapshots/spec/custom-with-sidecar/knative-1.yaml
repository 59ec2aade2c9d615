InferenceService/iris:
  apiVersion: serving.kserve.io/v1beta1
  kind: InferenceService
  metadata:
    finalizers:
    - inferenceservice.finalizers
    name: iris
  spec:
    predictor:
      containers:
      - image: parity/sidecar:1
        name: sidecar
        resources:
          limits:
            cpu: '2'
            memory: 3Gi
          requests:
            cpu: 160m
            memory: 160Mi
      - env:
        - name: STORAGE_URI
          value: s3://models/m
        image: parity/custom:1
        name: kserve-container
  status:
    address:
      url: http://iris.na95dfe.svc.cluster.local
    components:
      predictor:
        address:
          url: http://iris-predictor.na95dfe.svc.cluster.local
        latestCreatedRevision: iris-predictor-00001
        latestReadyRevision: iris-predictor-00001
        latestRolledoutRevision: iris-predictor-00001
        traffic:
        - latestRevision: true
          percent: 100
          revisionName: iris-predictor-00001
        url: http://iris-predictor.na95dfe.example.com
    conditions:
      IngressReady:
        status: 'True'
      LatestDeploymentReady:
        severity: Info
        status: 'True'
      PredictorConfigurationReady:
        severity: Info
        status: 'True'
      PredictorReady:
        status: 'True'
      PredictorRouteReady:
        severity: Info
        status: 'True'
      Ready:
        status: 'True'
      RoutesReady:
        severity: Info
        status: 'True'
      Stopped:
        severity: Info
        status: 'False'
    deploymentMode: Knative
    modelStatus:
      copies:
        failedCopies: 0
        totalCopies: 1
      states:
        activeModelState: Loaded
        targetModelState: Loaded
      transitionStatus: UpToDate
    observedGeneration: 1
    url: http://iris.na95dfe.example.com
KnativeService/iris-predictor:
  apiVersion: serving.knative.dev/v1
  kind: Service
  metadata:
    annotations: {}
    labels:
      component: predictor
      serving.kserve.io/inferenceservice: iris
    name: iris-predictor
    ownerReferences:
    - apiVersion: serving.kserve.io/v1beta1
      blockOwnerDeletion: true
      controller: true
      kind: InferenceService
      name: iris
  spec:
    template:
      metadata:
        annotations:
          autoscaling.knative.dev/class: kpa.autoscaling.knative.dev
          autoscaling.knative.dev/min-scale: '1'
          internal.serving.kserve.io/storage-initializer-sourceuri: s3://models/m
        labels:
          component: predictor
          serving.kserve.io/inferenceservice: iris
      spec:
        containers:
        - env:
          - name: STORAGE_URI
            value: s3://models/m
          - name: INFERENCE_SERVICE_NAME
            value: iris
          image: parity/custom:1
          name: kserve-container
        - env:
          - name: INFERENCE_SERVICE_NAME
            value: iris
          image: parity/sidecar:1
          name: sidecar
          resources:
            limits:
              cpu: '2'
              memory: 3Gi
            requests:
              cpu: 160m
              memory: 160Mi
    traffic:
    - latestRevision: true
      percent: 100
Pod/iris-predictor:
  apiVersion: v1
  kind: Pod
  metadata:
    annotations:
      autoscaling.knative.dev/class: kpa.autoscaling.knative.dev
      autoscaling.knative.dev/min-scale: '1'
      internal.serving.kserve.io/storage-initializer-sourceuri: s3://models/m
      serving.kserve.io/enable-metric-aggregation: 'false'
      serving.kserve.io/enable-prometheus-scraping: 'false'
    labels:
      component: predictor
      serving.knative.dev/configuration: iris-predictor
      serving.knative.dev/revision: iris-predictor-00001
      serving.knative.dev/service: iris-predictor
      serving.kserve.io/inferenceservice: iris
  spec:
    containers:
    - env:
      - name: STORAGE_URI
        value: /mnt/models
      - name: INFERENCE_SERVICE_NAME
        value: iris
      image: parity/custom:1
      imagePullPolicy: IfNotPresent
      name: kserve-container
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
      volumeMounts:
      - mountPath: /var/run/secrets/kubernetes.io/serviceaccount
        name: kube-api-access
        readOnly: true
      - mountPath: /mnt/models
        name: kserve-provision-location
        readOnly: true
    - env:
      - name: INFERENCE_SERVICE_NAME
        value: iris
      image: parity/sidecar:1
      imagePullPolicy: IfNotPresent
      name: sidecar
      resources:
        limits:
          cpu: '2'
          memory: 3Gi
        requests:
          cpu: 160m
          memory: 160Mi
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
      volumeMounts:
      - mountPath: /var/run/secrets/kubernetes.io/serviceaccount
        name: kube-api-access
        readOnly: true
    - env:
      - name: USER_PORT
        value: '8080'
      - name: SERVING_READINESS_PROBE
        value: '{"tcpSocket": {"port": 8080}}'
      image: parity/queue:1
      imagePullPolicy: IfNotPresent
      name: queue-proxy
      ports:
      - containerPort: 8012
        name: queue-port
        protocol: TCP
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
      volumeMounts:
      - mountPath: /var/run/secrets/kubernetes.io/serviceaccount
        name: kube-api-access
        readOnly: true
    dnsPolicy: ClusterFirst
    enableServiceLinks: true
    initContainers:
    - args:
      - s3://models/m
      - /mnt/models
      env:
      - name: HF_HUB_ENABLE_HF_TRANSFER
        value: '1'
      - name: HF_XET_HIGH_PERFORMANCE
        value: '1'
      - name: HF_XET_NUM_CONCURRENT_RANGE_GETS
        value: '8'
      image: parity/initializer:1
      imagePullPolicy: IfNotPresent
      name: storage-initializer
      resources:
        limits:
          cpu: '2'
          memory: 3Gi
        requests:
          cpu: 110m
          memory: 110Mi
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: FallbackToLogsOnError
      volumeMounts:
      - mountPath: /mnt/models
        name: kserve-provision-location
      - mountPath: /var/run/secrets/kubernetes.io/serviceaccount
        name: kube-api-access
        readOnly: true
    preemptionPolicy: PreemptLowerPriority
    priority: 0
    restartPolicy: Always
    schedulerName: default-scheduler
    serviceAccount: default
    serviceAccountName: default
    terminationGracePeriodSeconds: 30
    tolerations:
    - effect: NoExecute
      key: node.kubernetes.io/not-ready
      operator: Exists
      tolerationSeconds: 300
    - effect: NoExecute
      key: node.kubernetes.io/unreachable
      operator: Exists
      tolerationSeconds: 300
    volumes:
    - name: kube-api-access
      projected:
        defaultMode: 420
        sources:
        - serviceAccountToken:
            expirationSeconds: 3607
            path: token
        - configMap:
            items:
            - key: ca.crt
              path: ca.crt
            name: kube-root-ca.crt
        - downwardAPI:
            items:
            - fieldRef:
                apiVersion: v1
                fieldPath: metadata.namespace
              path: namespace
    - emptyDir: {}
      name: kserve-provision-location
Service/iris:
  apiVersion: v1
  kind: Service
  metadata:
    annotations: {}
    labels: {}
    name: iris
    ownerReferences:
    - apiVersion: serving.kserve.io/v1beta1
      blockOwnerDeletion: true
      controller: true
      kind: InferenceService
      name: iris
  spec:
    externalName: private.istio-system.svc.cluster.local
    sessionAffinity: None
    type: ExternalName
VirtualService/iris:
  apiVersion: networking.istio.io/v1beta1
  kind: VirtualService
  metadata:
    annotations: {}
    labels: {}
    name: iris
    ownerReferences:
    - apiVersion: serving.kserve.io/v1beta1
      blockOwnerDeletion: true
      controller: true
      kind: InferenceService
      name: iris
  spec:
    gateways:
    - knative-serving/private
    - mesh
    - knative-serving/public
    hosts:
    - iris.na95dfe.svc.cluster.local
    - iris.na95dfe.example.com
    http:
    - headers:
        request:
          set:
            Host: iris-predictor.na95dfe.svc.cluster.local
            KServe-Isvc-Name: iris
            KServe-Isvc-Namespace: na95dfe
      match:
      - authority:
          regex: ^iris\.na95dfe\.svc\.cluster\.local(?::\d{1,5})?$
        gateways:
        - knative-serving/private
        - mesh
      - authority:
          regex: ^iris\.na95dfe\.example\.com(?::\d{1,5})?$
        gateways:
        - knative-serving/public
      route:
      - destination:
          host: private.istio-system.svc.cluster.local
          port:
            number: 80
        weight: 100
refused: {}
