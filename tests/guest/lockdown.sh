# shellcheck shell=dash
# For a kernel in lockdown. Without securityfs, as in a container, the mode cannot be read.
run hidden-doctor nsprof-static doctor --json
record hidden -- echo ran

mount -t securityfs securityfs /sys/kernel/security
run shown-doctor nsprof-static doctor --json
record shown -- echo ran
