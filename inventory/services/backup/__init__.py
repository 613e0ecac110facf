"""These services back up and restore the database, and rotate its encryption keys."""
