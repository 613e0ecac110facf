"""Every change goes through a function here, which takes an actor, checks it and records an event."""
