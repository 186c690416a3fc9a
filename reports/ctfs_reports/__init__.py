"""Pages and other views of a result. They run nothing, and know only `ctfs_harness.schema`."""
