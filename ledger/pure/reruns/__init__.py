"""What a rerun measures, how that is judged, and the run that it becomes. See docs/reruns.md."""
