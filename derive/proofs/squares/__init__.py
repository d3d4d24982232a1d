"""Certificates of inequalities between matrices: found in floating point, and verified by exact algebra."""
