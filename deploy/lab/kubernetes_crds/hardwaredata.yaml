# The lab's stand-in for Metal3's resource. It has the same names, and keeps every field without checking it.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: hardwaredata.metal3.io
spec:
  group: metal3.io
  scope: Namespaced
  names: {kind: HardwareData, singular: hardwaredata, plural: hardwaredata, shortNames: [hd]}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec: {type: object, x-kubernetes-preserve-unknown-fields: true}
      additionalPrinterColumns:
        - {name: Serial, type: string, jsonPath: .spec.hardware.systemVendor.serialNumber}
        - {name: CPUs, type: integer, jsonPath: .spec.hardware.cpu.count}
        - {name: RAM-MiB, type: integer, jsonPath: .spec.hardware.ramMebibytes}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
