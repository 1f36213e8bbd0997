# A cluster for the Dask operator. Nothing leaves the Kubernetes network, and Dask's port takes only our certificate.
#
#   deploy/certificates.sh tls && kubectl create secret generic distsub-tls --from-file=tls
#   kubectl create secret generic distsub-s3 --from-env-file=FILE_OF_AWS_VARIABLES
#   kubectl apply --filename deploy/kubernetes.yaml
#
# Clients then use --scheduler tls://distsub-scheduler:8786
apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata:
  name: distsub
spec:
  scheduler:
    spec:
      securityContext: &unprivileged { runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000 }
      containers:
        - name: scheduler
          image: distsub:0.2.0
          args: [dask, scheduler, --protocol, tls, --no-dashboard, --dashboard-address, ":8787"]
          ports:
            - { name: tcp-comm, containerPort: 8786, protocol: TCP }
            - { name: http-dashboard, containerPort: 8787, protocol: TCP }
          env: &tls
            # The operator scales down only once http-dashboard has answered. That port has no password, so it serves
            # nothing but /health; the operator then removes the newest workers, whose tasks Dask runs again.
            - { name: DASK_DISTRIBUTED__SCHEDULER__HTTP__ROUTES, value: "['distributed.http.health']" }
            - { name: DASK_DISTRIBUTED__WORKER__MEMORY__PAUSE, value: "False" }
            - { name: DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION, value: "True" }
            - { name: DASK_DISTRIBUTED__COMM__TLS__CA_FILE, value: /tls/ca.pem }
            - { name: DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__CERT, value: /tls/dask.pem }
            - { name: DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__KEY, value: /tls/dask.key }
            - { name: DASK_DISTRIBUTED__COMM__TLS__WORKER__CERT, value: /tls/dask.pem }
            - { name: DASK_DISTRIBUTED__COMM__TLS__WORKER__KEY, value: /tls/dask.key }
          volumeMounts: &mounts [{ name: tls, mountPath: /tls, readOnly: true }]
      volumes: &volumes [{ name: tls, secret: { secretName: distsub-tls, defaultMode: 288 } }]
    service:
      type: ClusterIP
      selector: { dask.org/cluster-name: distsub, dask.org/component: scheduler }
      ports:
        - { name: tcp-comm, protocol: TCP, port: 8786, targetPort: tcp-comm }
        - { name: http-dashboard, protocol: TCP, port: 8787, targetPort: http-dashboard }
  worker:
    replicas: 16
    spec:
      securityContext: *unprivileged
      containers:
        - name: worker
          image: distsub:0.2.0
          args:
            - dask
            - worker
            - tls://distsub-scheduler:8786
            - --name=$(DASK_WORKER_NAME)
            - --nthreads=1
            - --no-dashboard
            - --dashboard-address=127.0.0.1:0
          env: *tls
          envFrom: [{ secretRef: { name: distsub-s3 } }]
          volumeMounts: *mounts
          resources:
            requests: { cpu: "1", memory: 2Gi }
            limits: { cpu: "1", memory: 16Gi }
      volumes: *volumes
