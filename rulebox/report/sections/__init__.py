"""The sections of the audit report. Each is a function from the `Evidence` to blocks."""
