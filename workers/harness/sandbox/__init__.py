"""Confined processes, from Linux namespaces alone. Needs neither root nor a container engine."""
