apiVersion: siteconfig.open-cluster-management.io/v1alpha1
kind: ClusterInstance
metadata:
  name: edge
  namespace: edge
spec:
  nodes:
    - hostName: r1-u01
      role: master
      bootMACAddress: 52:54:00:12:34:56
      bmcAddress: redfish://192.0.2.1/redfish/v1/Systems/1
      bmcCredentialsName:
        name: first
      nodeLabels:
        infra:
        fast: true
      nodeNetwork:
        config:
          interfaces:
            - name: eno1
              mtu: 9000
    - hostName: r1-u02
      bootMACAddress: 00:1a:2b:3c:4d:5e
      bmcAddress: ipmi://192.0.2.2:6230
      bmcCredentialsName:
        name: second
---
kind: Secret
metadata: {name: first, namespace: edge}
stringData: {username: root, password: 0123}
---
kind: Secret
metadata: {name: second, namespace: edge}
stringData: {username: root, password: "marker,secret"}
