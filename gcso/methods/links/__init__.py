"""Link prediction with anchored uncertainty, and link calibrators."""
