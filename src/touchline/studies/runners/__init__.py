"""Carry out jobs in other processes, on this machine or on Ray."""
