"""The process that takes reruns on a device's host. It needs its own key and the ledger's URL."""
