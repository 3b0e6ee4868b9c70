"""The public functions, one file for each kind of job. The commands are thin callers of these."""
