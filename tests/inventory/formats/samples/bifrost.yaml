r1-u01:
  driver: redfish
  driver_info:
    redfish_address: 192.0.2.1
    redfish_system_id: /redfish/v1/Systems/1
    redfish_username: root
    redfish_password: 0123
  nics:
    - mac: 52:54:00:12:34:56
    - mac: 52:54:00:12:34:57
second:
  name: r1-u02
  driver: agent_ipmitool
  driver_info:
    power:
      ipmi_address: 192.0.2.2
      ipmi_port: 6230
      ipmi_username: root
      ipmi_password: marker,secret
  nics:
    - mac: 00:1a:2b:3c:4d:5e
