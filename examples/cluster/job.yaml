# A groupcomm job of four pods. Name your image below, then:
#
#   head -c 32 /dev/urandom | base64 | kubectl create secret generic groupcomm --from-file=token=/dev/stdin
#   kubectl apply -f job.yaml
apiVersion: v1
kind: Service
metadata:
  name: groupcomm
spec:
  # Headless: it only gives each pod the name JOB-INDEX.SERVICE.
  clusterIP: None
  # Otherwise a pod has no name until it is ready. Tasks wait for task 0's, up to GC_TIMEOUT.
  publishNotReadyAddresses: true
  selector:
    job-name: train
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  # The driver that task 0 runs admits no replacements.
  backoffLimit: 0
  template:
    spec:
      subdomain: groupcomm
      restartPolicy: Never
      containers:
        - name: task
          image: your-image-with-groupcomm
          command: [gc-bench]
          env:
            # Kubernetes tells a pod its index, but not the number of completions.
            - name: GC_SIZE
              value: "4"
            - name: GC_DRIVER
              value: train-0.groupcomm:29400
            - name: GC_TOKEN
              valueFrom:
                secretKeyRef:
                  name: groupcomm
                  key: token
