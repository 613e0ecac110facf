apiVersion: metal3.io/v1alpha1
kind: BareMetalHost
metadata:
  name: r1-u01
  namespace: metal
  labels:
    ironyard/site: ams
    ironyard/conductor-group: Hall-A
    infrastructure.cluster.x-k8s.io/failure-domain: r1
    tier: gold
  annotations:
    ironyard/protected: "true"
    ironyard/labels: '{"room": "Zürich 1"}'
spec:
  bootMACAddress: 52:54:00:12:34:56
  externallyProvisioned: true
  rootDeviceHints:
    serialNumber: 00123
    minSizeGigabytes: 400
  bmc:
    address: redfish://192.0.2.1/redfish/v1/Systems/1
    credentialsName: first
    disableCertificateVerification: true
---
apiVersion: v1
kind: Secret
metadata:
  name: first
  namespace: metal
stringData:
  username: root
  password: 0123
---
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Secret
    metadata:
      name: second
    data:
      username: cm9vdAo=
      password: bWFya2VyLHNlY3JldA==
  - apiVersion: metal3.io/v1alpha1
    kind: BareMetalHost
    metadata:
      name: r1-u02
    spec:
      bootMACAddress: 00:1A:2B:3C:4D:5E
      bmc:
        address: ipmi://192.0.2.2:6230
        credentialsName: second
