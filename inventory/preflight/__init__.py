"""These checks find out whether a deployment can be seen to fail. Only a definite answer refuses one."""
