apiVersion: v2
name: ironyard
description: Run many OpenStack Ironics as one bare-metal fleet
type: application
version: 0.1.0
appVersion: 0.1.0
# The first with the `sleep` action for preStop turned on.
kubeVersion: ">=1.30.0-0"
