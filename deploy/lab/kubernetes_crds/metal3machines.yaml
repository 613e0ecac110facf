# The lab's stand-in for the resource that claims a host. Nothing in the lab acts on it.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: metal3machines.infrastructure.cluster.x-k8s.io
spec:
  group: infrastructure.cluster.x-k8s.io
  scope: Namespaced
  names: {kind: Metal3Machine, singular: metal3machine, plural: metal3machines, shortNames: [m3m]}
  versions:
    - &v1beta1
      name: v1beta1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec: {type: object, x-kubernetes-preserve-unknown-fields: true}
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
      additionalPrinterColumns:
        - {name: Cluster, type: string, jsonPath: '.metadata.labels.cluster\.x-k8s\.io/cluster-name'}
        - {name: Domain, type: string, jsonPath: .spec.failureDomain}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    - {<<: *v1beta1, name: v1beta2, storage: false}
