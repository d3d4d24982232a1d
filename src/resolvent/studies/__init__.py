"""One folder for each paper, with its audit, experiments and extra checks. catalogue.py lists them."""
