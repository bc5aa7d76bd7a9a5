"""`study fit`: what starts and ends observed contacts."""
