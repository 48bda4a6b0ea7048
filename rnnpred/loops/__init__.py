"""`scan`, and all that makes it fast on a CPU. Nothing here knows about speech."""
