# The lab's stand-in for Metal3's resource. It has the same names, and keeps every field without checking it.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: hostfirmwaresettings.metal3.io
spec:
  group: metal3.io
  scope: Namespaced
  names: {kind: HostFirmwareSettings, singular: hostfirmwaresettings, plural: hostfirmwaresettings, shortNames: [hfs]}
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
