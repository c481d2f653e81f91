"""Running commands, inside a kernel boundary where the mode calls for one."""
