"""The prediction methods: one file or folder each, all with the interface in `protocol`, and listed in `registry`."""
