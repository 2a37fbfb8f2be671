"""Mail messages as rows. Only the standard library is imported, so that workers start quickly."""
