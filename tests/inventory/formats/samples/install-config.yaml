apiVersion: v1
baseDomain: example.test
platform:
  baremetal:
    apiVIP: 198.51.100.10
    hosts:
      - name: r1-u01
        role: master
        bootMACAddress: 52:54:00:12:34:56
        bmc:
          address: redfish://192.0.2.1/redfish/v1/Systems/1
          username: root
          password: 0123
        networkConfig:
          interfaces:
            - name: 100
              mac-address: 52:54:00:12:34:56
              mtu: 9000
              ipv4:
                dhcp: false
      - name: r1-u02
        role: worker
        bootMacAddress: 00:1a:2b:3c:4d:5e
        hardwareProfile: default
        bmc:
          address: ipmi://192.0.2.2:6230
          username: root
          password: marker,secret
        networkConfig: |
          interfaces:
            - name: eno1
              mtu: 1500
