"""The Graph record, its readers, the named sets, the generator and statistics."""
