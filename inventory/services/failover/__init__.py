"""These services record a failover, a drain, a recovery and a drill, and judge a standby's readiness."""
