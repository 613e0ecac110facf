"""These services turn the nodes that Ironyard did not create into discovered or watched hosts."""
