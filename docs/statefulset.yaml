# Three nodes of one job with `cluster = true`. This example is untested: see reference/cluster.md.
apiVersion: v1
kind: Service
metadata:
  name: orders
spec:
  # Any node answers for the whole job.
  clusterIP: None
  selector:
    app: orders
  ports:
    - name: api
      port: 7460
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: orders
spec:
  serviceName: orders
  replicas: 3
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app: orders
  template:
    metadata:
      labels:
        app: orders
    spec:
      # SIGTERM commits, and hands the node's shards over at once.
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
      containers:
        - name: mortise
          # Built from the Dockerfile's image, with /job/job.toml and its component added.
          image: orders:1
          args: [run, /job/job.toml, --state, /data/state, --workers, "4", --listen, "0.0.0.0:7460"]
          env:
            - name: KAFKA_BROKERS
              value: kafka:9092
            - name: MORTISE_TOKEN
              valueFrom:
                secretKeyRef:
                  name: orders
                  key: token
          ports:
            - name: api
              containerPort: 7460
          resources:
            requests:
              cpu: "4"
              memory: 2Gi
            limits:
              memory: 2Gi
          # The API starts once the component has compiled, which can take a while the first time.
          startupProbe:
            httpGet:
              path: /healthz
              port: api
            periodSeconds: 2
            failureThreshold: 150
          # A long restore or an outage of Kafka does not fail this one.
          livenessProbe:
            httpGet:
              path: /healthz
              port: api
            timeoutSeconds: 5
          # Fails until the node runs its first shards, so that a rolling update waits for each restore.
          readinessProbe:
            httpGet:
              path: /readyz
              port: api
            periodSeconds: 5
          volumeMounts:
            - name: data
              mountPath: /data
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 50Gi
