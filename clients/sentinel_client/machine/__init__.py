"""What Sentinel needs of the machine: systemd's user manager, and the checks of `sentinel doctor`."""
