Deployment/iris-predictor:
  apiVersion: apps/v1
  kind: Deployment
  metadata:
    annotations:
      serving.kserve.io/deploymentMode: Standard
    labels:
      app: isvc.iris-predictor
      component: predictor
    name: iris-predictor
    ownerReferences:
    - apiVersion: serving.kserve.io/v1beta1
      blockOwnerDeletion: true
      controller: true
      kind: InferenceService
      name: iris
  spec:
    progressDeadlineSeconds: 600
    replicas: 1
    revisionHistoryLimit: 10
    selector:
      matchLabels:
        app: isvc.iris-predictor
    strategy:
      rollingUpdate:
        maxSurge: 25%
        maxUnavailable: 25%
      type: RollingUpdate
    template:
      metadata:
        annotations:
          internal.serving.kserve.io/storage-initializer-sourceuri: s3://models/m
          serving.kserve.io/deploymentMode: Standard
        labels:
          app: isvc.iris-predictor
          component: predictor
          serving.kserve.io/inferenceservice: iris
        name: iris-predictor
        namespace: na95dfe
      spec:
        containers:
        - env:
          - name: STORAGE_URI
            value: s3://models/m
          - name: INFERENCE_SERVICE_NAME
            value: iris
          image: parity/custom:1
          imagePullPolicy: IfNotPresent
          name: kserve-container
          readinessProbe:
            failureThreshold: 3
            periodSeconds: 10
            successThreshold: 1
            tcpSocket:
              port: 8080
            timeoutSeconds: 1
          terminationMessagePath: /dev/termination-log
          terminationMessagePolicy: File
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
        dnsPolicy: ClusterFirst
        restartPolicy: Always
        schedulerName: default-scheduler
        terminationGracePeriodSeconds: 30
HorizontalPodAutoscaler/iris-predictor:
  apiVersion: autoscaling/v2
  kind: HorizontalPodAutoscaler
  metadata:
    annotations:
      serving.kserve.io/deploymentMode: Standard
    labels:
      app: isvc.iris-predictor
      component: predictor
    name: iris-predictor
    ownerReferences:
    - apiVersion: serving.kserve.io/v1beta1
      blockOwnerDeletion: true
      controller: true
      kind: InferenceService
      name: iris
  spec:
    behavior:
      scaleDown:
        policies:
        - periodSeconds: 15
          type: Percent
          value: 100
        selectPolicy: Max
      scaleUp:
        policies:
        - periodSeconds: 15
          type: Pods
          value: 4
        - periodSeconds: 15
          type: Percent
          value: 100
        selectPolicy: Max
        stabilizationWindowSeconds: 0
    maxReplicas: 1
    metrics:
    - resource:
        name: cpu
        target:
          averageUtilization: 80
          type: Utilization
      type: Resource
    minReplicas: 1
    scaleTargetRef:
      apiVersion: apps/v1
      kind: Deployment
      name: iris-predictor
InferenceService/iris:
  apiVersion: serving.kserve.io/v1beta1
  kind: InferenceService
  metadata:
    annotations:
      serving.kserve.io/deploymentMode: Standard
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
      url: http://iris-predictor.na95dfe.svc.cluster.local
    components:
      predictor:
        url: http://iris-predictor-na95dfe.example.com
    conditions:
      IngressReady:
        status: 'True'
      LatestDeploymentReady:
        severity: Info
        status: 'True'
      PredictorReady:
        message: Rolled out.
        reason: NewReplicaSetAvailable
        status: 'True'
      Ready:
        status: 'True'
      Stopped:
        severity: Info
        status: 'False'
    deploymentMode: Standard
    modelStatus:
      copies:
        failedCopies: 0
        totalCopies: 1
      states:
        activeModelState: Loaded
        targetModelState: Loaded
      transitionStatus: UpToDate
    observedGeneration: 1
    url: http://iris-na95dfe.example.com
Ingress/iris:
  apiVersion: networking.k8s.io/v1
  kind: Ingress
  metadata:
    annotations:
      serving.kserve.io/deploymentMode: Standard
    labels: {}
    name: iris
    ownerReferences:
    - apiVersion: serving.kserve.io/v1beta1
      blockOwnerDeletion: true
      controller: true
      kind: InferenceService
      name: iris
  spec:
    ingressClassName: edge
    rules:
    - host: iris-na95dfe.example.com
      http:
        paths:
        - backend:
            service:
              name: iris-predictor
              port:
                number: 80
          path: /
          pathType: Prefix
    - host: iris-predictor-na95dfe.example.com
      http:
        paths:
        - backend:
            service:
              name: iris-predictor
              port:
                number: 80
          path: /
          pathType: Prefix
Pod/iris-predictor:
  apiVersion: v1
  kind: Pod
  metadata:
    annotations:
      internal.serving.kserve.io/storage-initializer-sourceuri: s3://models/m
      serving.kserve.io/deploymentMode: Standard
      serving.kserve.io/enable-metric-aggregation: 'false'
      serving.kserve.io/enable-prometheus-scraping: 'false'
    labels:
      app: isvc.iris-predictor
      component: predictor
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
      readinessProbe:
        failureThreshold: 3
        periodSeconds: 10
        successThreshold: 1
        tcpSocket:
          port: 8080
        timeoutSeconds: 1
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
Service/iris-predictor:
  apiVersion: v1
  kind: Service
  metadata:
    annotations:
      serving.kserve.io/deploymentMode: Standard
    labels:
      app: isvc.iris-predictor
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
    internalTrafficPolicy: Cluster
    ipFamilies:
    - IPv4
    ipFamilyPolicy: SingleStack
    ports:
    - name: iris-predictor
      port: 80
      protocol: TCP
      targetPort: 8080
    selector:
      app: isvc.iris-predictor
    sessionAffinity: None
    type: ClusterIP
refused: {}
