# The lab's stand-in for Metal3's resource. It has the same names, and keeps every field without checking it.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: baremetalhosts.metal3.io
spec:
  group: metal3.io
  scope: Namespaced
  names: {kind: BareMetalHost, singular: baremetalhost, plural: baremetalhosts, shortNames: [bmh]}
  versions:
    - name: v1alpha1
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
        - {name: Site, type: string, jsonPath: .metadata.labels.ironyard/site}
        - {name: State, type: string, jsonPath: .status.provisioning.state}
        - {name: Powered, type: boolean, jsonPath: .status.poweredOn}
        - {name: Consumer, type: string, jsonPath: .spec.consumerRef.name}
        - {name: Error, type: string, jsonPath: .status.errorType}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Image, type: string, jsonPath: .status.provisioning.image.url, priority: 1}
        - {name: Message, type: string, jsonPath: .status.errorMessage, priority: 1}
