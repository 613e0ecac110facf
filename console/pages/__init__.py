"""This package holds the console's pages, in one folder for each subject."""
