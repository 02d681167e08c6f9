"""Runs a loop on one device: tracing, the cache of compiled loops, transfers, rollback and shortcuts."""
