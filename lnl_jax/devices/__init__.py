"""Devices and processes: pmap, several hosts, timed compilation and SIGTERM."""
