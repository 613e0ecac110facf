"""These pages request, show and control operations and batches."""
