"""Pages and other views of a result.json. Nothing here runs anything."""
