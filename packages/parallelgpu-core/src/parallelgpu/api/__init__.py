"""What users call: `Gpu` and its options, the choice of a device, plugins, and the aids to insight and debugging."""
