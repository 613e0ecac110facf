chassis:
  - description: first rack
    nodes:
      - name: r1-u01
        driver: redfish
        driver_info:
          redfish_address: https://192.0.2.1
          redfish_system_id: /redfish/v1/Systems/1
          redfish_username: root
          redfish_password: 0123
        properties:
          capabilities: boot_mode:uefi,secure_boot:true
          root_device:
            size: 447
        ports:
          - address: 52:54:00:12:34:55
            pxe_enabled: false
        portgroups:
          - ports:
              - address: 52:54:00:12:34:56
nodes:
  - name: r1-u02
    driver: ipmi
    conductor_group: hall-a
    driver_info:
      ipmi_address: 192.0.2.2
      ipmi_port: 6230
      ipmi_username: root
      ipmi_password: marker,secret
    ports:
      - address: 00:1a:2b:3c:4d:5d
      - address: 00:1a:2b:3c:4d:5e
        pxe_enabled: true
