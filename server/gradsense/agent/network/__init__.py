"""Lets a probed program read from the network and talk to itself, and change nothing elsewhere."""
