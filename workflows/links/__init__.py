"""This package reaches a site's servers through the site's proxy."""
