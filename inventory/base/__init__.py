"""This package holds what all others use: errors, the request's context, encryption, connections and locks."""
