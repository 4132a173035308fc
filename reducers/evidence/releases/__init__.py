"""Manifests: making, consuming and checking one."""
