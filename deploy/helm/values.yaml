# Ironyard needs an external PostgreSQL and Temporal. The chart holds no secret: each is named here, and must exist
# before the chart is installed.

image:
  # Required: where you pushed the image that deploy/Containerfile builds.
  repository: ""
  # By default the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Required: where people reach Ironyard, such as https://metal.example.com
publicUrl: ""
# The addresses or networks of the proxies that end TLS. Required with an https URL.
trustedProxies: []
# More host names to answer to. The pod's address and the Service's names always work.
allowedHosts: []
# "::" on a cluster with IPv6 alone.
listen: 0.0.0.0

database:
  # Holds postgresql://USER:PASSWORD@HOST/DATABASE
  urlSecret: {name: ironyard, key: database-url}
  # The most pooled connections of each pod.
  poolSize: 20

# Holds Fernet keys, separated by commas.
encryptionKeysSecret: {name: ironyard, key: encryption-keys}

temporal:
  # Required: HOST:PORT
  address: ""
  namespace: default
  taskQueue: ironyard
  uiUrl: ""
  apiKeySecret: {name: "", key: api-key}
  tls:
    # Unset, it is on if there is an API key or any of the following.
    enabled: null
    serverName: ""
    caSecret: {name: "", key: ca.crt}
    # The name of a Secret with tls.crt and tls.key.
    clientSecretName: ""

# The BareMetalHost controller's rights in this cluster. Whoever may write BareMetalHosts in these namespaces can
# provision and erase hosts.
controller:
  enabled: false
  # Required if it is enabled. They must exist.
  namespaces: []
  # One of those, in which the controller may create BareMetalHosts for discovered hosts.
  discoveredNamespace: ""
  # Lets it list Leases named baremetal-operator in every namespace, and so keep still while an operator runs.
  detectOperator: true

web:
  replicas: 2
  resources:
    requests: {cpu: 250m, memory: 256Mi}
    limits: {memory: 1Gi}
worker:
  replicas: 2
  resources:
    requests: {cpu: 500m, memory: 384Mi}
    limits: {memory: 2Gi}
migration:
  activeDeadlineSeconds: 1800
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}

service:
  type: ClusterIP
  port: 80

# Its host is that of publicUrl.
ingress:
  enabled: false
  className: ""
  annotations: {}
  tlsSecretName: ""

# An sshd that sites behind NAT dial, each to offer a proxy into itself. See docs/nat.md. The proxies ask for no
# password, and only a NetworkPolicy keeps other pods from them, so the cluster's network must enforce those.
dialout:
  enabled: false
  image:
    # Required if it is enabled: where you pushed the image that deploy/dialout/Containerfile builds.
    repository: ""
    # By default the chart's appVersion.
    tag: ""
  # Holds sshd's private key, with no passphrase.
  hostKeySecret: {name: ironyard-dialout, key: host-key}
  # Required if it is enabled. A change restarts sshd, and every site dials again. For example:
  #   - {name: ams, port: 11001, publicKey: ssh-ed25519 AAAA...}
  sites: []
  # What the sites dial.
  service:
    type: LoadBalancer
    port: 2222
    annotations: {}
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 1Gi}

podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

# These go to every pod, the migration's too. It runs before the chart's own objects exist. The sshd of `dialout`
# gets all but the first three.
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
# On OpenShift, set runAsUser, runAsGroup and fsGroup to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  seccompProfile: {type: RuntimeDefault}
